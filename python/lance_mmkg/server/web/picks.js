// The moments chosen for a supercut.

import { send } from "./api.js";
import { $, busy, clock, element, iconButton } from "./dom.js";
import { nameOf, names, span, thumbnail } from "./moments.js";
import { loadTimeline, partsOf } from "./timeline.js";

let picks = [];
let downloaded;

export async function pick(moment) {
  const { parts } = names.has(moment.video_id) ? await loadTimeline(moment.video_id) : {};
  const chunks = parts?.length ? partsOf(parts, moment) : [moment];
  const times = {
    timestamp_start: chunks[0].timestamp_start,
    timestamp_end: chunks.at(-1).timestamp_end,
  };
  update([...picks, { ...moment, ...times, ids: chunks.map((chunk) => chunk.chunk_id) }]);
  $("#picks").lastChild.scrollIntoView({ block: "nearest" });
}

export const dropPicksOf = (videoId) => update(picks.filter((each) => each.video_id !== videoId));

function update(next) {
  picks = next;
  const seconds = picks.reduce((sum, each) => sum + each.timestamp_end - each.timestamp_start, 0);
  $("#picks-length").textContent = seconds ? clock(seconds) : "";
  $("#download").disabled = !picks.length;
  $("#picks").replaceChildren(...picks.map(entry));
}

function entry(moment, index) {
  const earlier = () => update(picks.toSpliced(index - 1, 2, moment, picks[index - 1]));
  return element(
    "li",
    {},
    element(
      "div",
      { className: "entry" },
      thumbnail(moment),
      element("span", { className: "name" }, nameOf(moment)),
      element("small", {}, span(moment)),
    ),
    index > 0 && iconButton("↑", "Play earlier", earlier),
    iconButton("×", "Take out of the supercut", () => update(picks.toSpliced(index, 1))),
  );
}

$("#download").onclick = () =>
  busy($("#download"), async () => {
    const node_ids = picks.flatMap((each) => each.ids);
    const film = await (await send("POST", "/supercut", { node_ids }, "video/mp4")).blob();
    URL.revokeObjectURL(downloaded);
    downloaded = URL.createObjectURL(film);
    element("a", { href: downloaded, download: "supercut.mp4" }).click();
  });

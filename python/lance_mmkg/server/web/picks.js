// The moments chosen for a supercut.

import { send } from "./api.js";
import { $, busy, clock, element, iconButton } from "./dom.js";
import { nameOf, span, thumbnail } from "./moments.js";

let picks = [];
let downloaded;

export function pick(moment) {
  update([...picks, moment]);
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

/** Have the server cut a film, and save it. */
export async function download(request) {
  const film = await (await send("POST", "/supercut", request, "video/mp4")).blob();
  URL.revokeObjectURL(downloaded);
  downloaded = URL.createObjectURL(film);
  element("a", { href: downloaded, download: "supercut.mp4" }).click();
}

const times = ({ video_id, timestamp_start, timestamp_end, chunk_id }) =>
  video_id ? { video_id, timestamp_start, timestamp_end } : chunk_id;

$("#download").onclick = () => busy($("#download"), () => download({ moments: picks.map(times) }));

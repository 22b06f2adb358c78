// The moments chosen for a supercut. The browser keeps them, and its tabs share them.

import { send } from "./api.js";
import { $, busy, clock, element, iconButton } from "./dom.js";
import { nameOf, names, span, thumbnail } from "./moments.js";

let picks = stored();
let downloaded;

function stored() {
  try {
    return [...JSON.parse(localStorage.getItem("picks"))].filter((each) => each.timestamp_end >= 0);
  } catch {
    return [];
  }
}

export function pick({ video_id, chunk_id, frame_id, timestamp_start, timestamp_end }) {
  // An appended node may belong to no listed video.
  const isListed = names.has(video_id);
  update([...picks, { video_id, chunk_id, frame_id, timestamp_start, timestamp_end, isListed }]);
  $("#picks").scrollTop = $("#picks").scrollHeight;
}

/** Show the picks, less those whose video has left the library. */
export const showPicks = () => update(picks.filter((p) => !p.isListed || names.has(p.video_id)));

function update(next) {
  picks = next;
  localStorage.setItem("picks", JSON.stringify(picks));
  show();
}

function show() {
  const seconds = picks.reduce((sum, each) => sum + each.timestamp_end - each.timestamp_start, 0);
  $("#picks-length").textContent = seconds ? clock(seconds) : "";
  $("#download").disabled = !picks.length;
  $("#picks").replaceChildren(...picks.map(entry));
}

addEventListener("storage", () => {
  picks = stored();
  show();
});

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

// The list of videos.

import { get, send, videoPath } from "./api.js";
import { $, clock, element, iconButton } from "./dom.js";
import { names, thumbnail } from "./moments.js";
import { showPicks } from "./picks.js";
import { play, stopIfPlaying } from "./player.js";

let shown;

export async function loadLibrary() {
  const { videos } = await get("/videos");
  const listing = JSON.stringify(videos);
  if (listing === shown) return;
  shown = listing;

  names.clear();
  for (const video of videos) names.set(video.video_id, video.name);
  showPicks();
  $("#library-size").textContent = videos.length || "";
  $("#videos").replaceChildren(...videos.reverse().map(entry));

  const scope = $("#search-form").elements.video;
  const chosen = scope.value;
  const options = videos.map((video) => new Option(video.name, video.video_id));
  scope.replaceChildren(new Option("All videos", ""), ...options);
  scope.value = names.has(chosen) ? chosen : "";
}

function entry({ video_id, name, kind, duration }) {
  const open = element(
    "button",
    { className: "entry", title: name, onclick: () => play({ video_id, timestamp_start: 0 }) },
    thumbnail({ video_id, timestamp_start: (duration ?? 0) / 2 }),
    element("span", { className: "name" }, name),
    element("small", {}, kind === "image" ? "Photo" : clock(duration ?? 0)),
  );
  return element(
    "li",
    {},
    open,
    iconButton("×", `Remove ${name}`, () => remove(video_id, name)),
  );
}

async function remove(videoId, name) {
  if (!confirm(`Remove ${name} from the library?`)) return;
  await send("DELETE", videoPath(videoId));
  stopIfPlaying(videoId);
  for (const card of document.querySelectorAll("#results li")) {
    if (card.videoId === videoId) card.remove();
  }
  await loadLibrary();
}

// The timeline under the player: a lane for the scenes, each speaker, person and sound, and text.

import { get, videoPath } from "./api.js";
import { $, arrowKeys, element } from "./dom.js";
import { span } from "./moments.js";

const KINDS = {
  scenes: { title: "Scenes" },
  speaker: { title: "Speech", verb: "speaks" },
  person: { verb: "is seen" },
  sound: { verb: "is heard" },
  screen_text: { title: "On screen" },
};
const SHORTEST_VIEW_SECONDS = 10;

const view = $("#lanes");
const zoom = $("#zoom");
let duration = 0;

export const loadLanes = async (videoId) => (await get(`${videoPath(videoId)}/lanes`)).lanes;

/** Draw lanes that last `seconds`. A click on a stretch calls `onChoose` with its time. */
export function showLanes(lanes, seconds, onChoose) {
  if (seconds !== duration) zoom.value = 0;
  duration = seconds;
  view.hidden = !(lanes.length && seconds);
  zoom.max = Math.log2(Math.max(1, seconds / SHORTEST_VIEW_SECONDS));
  zoom.parentElement.hidden = view.hidden || seconds < 2 * SHORTEST_VIEW_SECONDS;
  view.style.setProperty("--zoom", 2 ** zoom.valueAsNumber);
  view.replaceChildren(...lanes.map((lane) => row(lane, onChoose)));
}

/** Move the playhead, and keep it in view while it runs off the edge. */
export function showTime(time) {
  const wasInView = playheadIsInView();
  view.style.setProperty("--played", time / duration);
  if (wasInView && !playheadIsInView()) centre();
}

function row({ kind, name, stretches }, onChoose) {
  const { title, verb } = KINDS[kind];
  const label = name ? `${name} ${verb}` : title;
  const bar = (stretch) => {
    const text = [label, span(stretch), stretch.content].filter(Boolean).join(" · ");
    const onclick = () => onChoose(stretch.timestamp_start);
    const button = element("button", { title: text, ariaLabel: text, onclick }, stretch.content);
    button.style.left = `${(100 * stretch.timestamp_start) / duration}%`;
    button.style.width = `${(100 * (stretch.timestamp_end - stretch.timestamp_start)) / duration}%`;
    return button;
  };
  const track = element("div", { role: "toolbar", ariaLabel: label }, ...stretches.map(bar));
  arrowKeys(track);
  return element(
    "li",
    { className: kind },
    element("span", { className: "name", title: label }, name ?? title),
    track,
  );
}

/** The playhead's place on the tracks and how much of them is visible, in pixels. */
function measure() {
  const track = view.querySelector("[role=toolbar]");
  if (!track) return { playhead: 0, visible: 0 };
  return {
    playhead: track.offsetWidth * view.style.getPropertyValue("--played"),
    visible: view.clientWidth - track.previousSibling.offsetWidth,
  };
}

function playheadIsInView() {
  const { playhead, visible } = measure();
  return view.scrollLeft <= playhead && playhead <= view.scrollLeft + visible;
}

function centre() {
  const { playhead, visible } = measure();
  view.scrollLeft = playhead - visible / 2;
}

zoom.oninput = () => {
  view.style.setProperty("--zoom", 2 ** zoom.valueAsNumber);
  centre();
};

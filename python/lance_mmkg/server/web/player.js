// Plays a video's clips as one film, with the transcript following along.

import { mediaUrl } from "./api.js";
import { loadTimeline, partAt } from "./chunks.js";
import { $, clock, element, notify } from "./dom.js";
import { loadLanes, showLanes, showTime } from "./lanes.js";
import { names } from "./moments.js";
import { pick } from "./picks.js";

const still = $("#screen img");
// While one element plays, the other loads the next clip, so that a cut has no gap.
let [showing, waiting] = document.querySelectorAll("#screen video");
let video = null;
let index = 0;
let latestRequest;
let latestLanes;

const now = () => video.parts[index].timestamp_start + showing.currentTime;

export async function play(moment) {
  latestRequest = moment;
  const loaded = names.has(moment.video_id) ? await loadTimeline(moment.video_id) : lone(moment);
  if (latestRequest !== moment) return;
  show(loaded);
  $("#player").scrollIntoView({ block: "nearest" });
  if (video.parts.length) playFrom(moment.timestamp_start);
  else still.src = mediaUrl(moment.chunk_id ?? video.chunks[0]?.chunk_id);
  await refreshLanes();
}

export async function refreshLanes() {
  const asked = video;
  if (!asked?.video_id || !asked.parts.length) return;
  const loading = (latestLanes = loadLanes(asked.video_id));
  const lanes = await loading;
  if (video !== asked || latestLanes !== loading) return;
  showLanes(lanes, video.parts.at(-1).timestamp_end, playFrom);
  follow();
}

export function stopIfPlaying(videoId) {
  if (video?.video_id === videoId) show(null);
}

/** A node that was appended without an asset has only its own payload to play. */
function lone(moment) {
  const isPicture = moment.timestamp_start === moment.timestamp_end;
  return { name: moment.chunk_id, parts: isPicture ? [] : [moment], lines: [] };
}

function show(next) {
  if (next?.video_id !== video?.video_id) showLanes([], 0);
  video = next;
  const plays = Boolean(video?.parts.length);
  showing.pause();
  showing.hidden = !plays;
  still.hidden = plays || !video;
  $("#screen p").hidden = Boolean(video);
  $("#controls").disabled = $("#pick-playing").disabled = !plays;
  $("#position").max = plays ? video.parts.at(-1).timestamp_end : 0;
  $("#clock").textContent = "0:00 / 0:00";
  $("#toggle").ariaLabel = "Play";
  $("#playing").textContent = video?.name ?? "Transcript";
  $("#transcript").replaceChildren(...(video?.lines ?? []).map(transcriptLine));
}

function transcriptLine(line) {
  const onclick = () => video.parts.length && playFrom(line.timestamp_start);
  const className = line.type === "AUDIO_SEGMENT" ? "said" : "seen";
  const time = element("time", {}, clock(line.timestamp_start));
  return element(
    "li",
    {},
    element("button", { className, onclick }, time, element("span", {}, line.content)),
  );
}

function load(target, part) {
  const url = mediaUrl(part.chunk_id);
  if (target.getAttribute("src") !== url || target.error) target.src = url;
}

function seek(time) {
  index = partAt(video.parts, time);
  const [part, following] = video.parts.slice(index, index + 2);
  if (waiting.getAttribute("src") === mediaUrl(part.chunk_id)) {
    showing.pause();
    [showing, waiting] = [waiting, showing];
    [showing.hidden, waiting.hidden] = [false, true];
  }
  load(showing, part);
  const offset = Math.max(0, time - part.timestamp_start);
  if (showing.currentTime !== offset) showing.currentTime = offset;
  if (following) load(waiting, following);
  follow();
}

// A newer seek interrupts play(); a clip that cannot load is reported by its error event.
const resume = () => showing.play().catch(() => {});

function playFrom(time) {
  seek(time);
  resume();
}

function follow() {
  if (!video?.parts.length) return;
  const time = now();
  $("#position").value = time;
  showTime(time);
  $("#clock").textContent = `${clock(time)} / ${clock($("#position").max)}`;
  $("#toggle").ariaLabel = showing.paused ? "Play" : "Pause";
  const transcript = $("#transcript");
  const current =
    transcript.children[video.lines.findLastIndex((line) => line.timestamp_start <= time + 0.01)];
  if (current?.ariaCurrent) return;
  transcript.querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (!current) return;
  current.ariaCurrent = "true";
  transcript.scrollTo({ top: current.offsetTop - transcript.clientHeight / 3, behavior: "smooth" });
}

function toggle() {
  if (!showing.paused) return showing.pause();
  if (showing.ended) seek(0);
  resume();
}

for (const target of [showing, waiting]) {
  target.ontimeupdate = target.onplay = target.onpause = follow;
  target.onclick = toggle;
  target.onerror = () => target === showing && notify("This clip cannot be played.");
  target.onended = () => {
    const following = target === showing && video?.parts[index + 1];
    if (following) playFrom(following.timestamp_start);
  };
}

$("#toggle").onclick = toggle;
$("#position").oninput = (event) => {
  const wasPlaying = !showing.paused;
  seek(event.target.valueAsNumber);
  if (wasPlaying) resume();
};
$("#pick-playing").onclick = () => pick({ ...video.parts[index], video_id: video.video_id });

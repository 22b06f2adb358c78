// Searching. The page's URL holds the search, so that it can be shared, reloaded and gone back to.

import { post } from "./api.js";
import { $, count, element, iconButton, respond } from "./dom.js";
import { loadLibrary } from "./library.js";
import { nameOf, span, thumbnail } from "./moments.js";
import { pick } from "./picks.js";
import { play } from "./player.js";
import { showPanel } from "./tabs.js";

const RESULTS_SHOWN = 12;
const LIKELY_SCORE = 0.5;

const form = $("#search-form");
const list = $("#results");
const invitation = list.dataset.empty;
const { query, visual, audio, video, status } = form.elements;
let latestRequest;

form.onsubmit = (event) => {
  event.preventDefault();
  const asked = new URLSearchParams({ q: query.value });
  if (!visual.checked) asked.set("seen", "0");
  if (!audio.checked) asked.set("said", "0");
  if (video.value) asked.set("video", video.value);
  if (location.search !== `?${asked}`) history.pushState(null, "", `?${asked}`);
  searchFromUrl();
};

addEventListener("popstate", () => {
  showPanel($("#search"));
  if (!location.search) form.reset();
  searchFromUrl();
});

export async function searchFromUrl() {
  const asked = (latestRequest = new URLSearchParams(location.search));
  const text = asked.get("q");
  document.title = text ? `${text} · lance-mmkg` : "lance-mmkg";
  if (!text) {
    status.value = "";
    list.dataset.empty = invitation;
    return list.replaceChildren();
  }
  query.value = text;
  visual.checked = asked.get("seen") !== "0";
  audio.checked = asked.get("said") !== "0";
  video.value = asked.get("video") ?? "";
  await respond(form, list, async () => {
    const { results } = await post("/search", {
      query: text,
      top_k: RESULTS_SHOWN,
      include_visual: visual.checked,
      include_audio: audio.checked,
      video_ids: asked.get("video") ? [asked.get("video")] : null,
    });
    await loadLibrary();
    return latestRequest === asked && show(results);
  });
}

function show(results) {
  const likely = results.filter((moment) => moment.score >= LIKELY_SCORE);
  const weak = results.filter((moment) => moment.score < LIKELY_SCORE);
  const heading = likely.length ? "Weak matches" : "No likely match. These are the nearest.";
  const divider = weak.length ? [element("li", { className: "divider" }, heading)] : [];
  list.dataset.empty = "Nothing matches.";
  list.replaceChildren(...likely.map(card), ...divider, ...weak.map(card));
  list.scrollTop = 0;
  return count(likely.length, "moment") + (weak.length ? ` and ${weak.length} weak` : "");
}

function card(moment) {
  const kind = moment.chunk_type === "audio" ? "said" : "seen";
  const picture = thumbnail(moment);
  picture.append(element("time", {}, span(moment)));
  const open = element(
    "button",
    { className: "card", onclick: () => play(moment) },
    picture,
    element("span", { className: "name", title: nameOf(moment) }, nameOf(moment)),
    moment.content && element("span", { className: "content" }, moment.content),
    element(
      "span",
      { className: "row" },
      element("span", { className: `badge ${kind}` }, kind),
      element("meter", { value: moment.score, title: `Score ${moment.score.toFixed(2)}` }),
    ),
  );
  const add = iconButton("+", "Add to the supercut", () => pick(moment));
  return element("li", { videoId: moment.video_id }, open, add);
}

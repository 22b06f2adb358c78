import { post } from "./api.js";
import { $, count, element, iconButton, onSubmit } from "./dom.js";
import { loadLibrary } from "./library.js";
import { nameOf, span, thumbnail } from "./moments.js";
import { pick } from "./picks.js";
import { play } from "./player.js";

const RESULTS_SHOWN = 12;

onSubmit($("#search-form"), $("#results"), async ({ query, visual, audio, video }) => {
  const { results } = await post("/search", {
    query: query.value,
    top_k: RESULTS_SHOWN,
    include_visual: visual.checked,
    include_audio: audio.checked,
    video_ids: video.value ? [video.value] : null,
  });
  await loadLibrary();
  $("#results").dataset.empty = "Nothing matches.";
  $("#results").replaceChildren(...results.map(card));
  return count(results.length, "moment");
});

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

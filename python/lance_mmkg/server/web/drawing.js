// Draws nodes and edges, with vis-network.

import { $, count } from "./dom.js";
import { isTimed, kindOf, labelOf, pictureOf, playerOf, titleOf } from "./nodes.js";

const NODES_DRAWN = 100;
const EDGES_DRAWN = 500;
const LONGEST_LABEL = 28;
const COLOURS = { Media: "--seen", Region: "--written", Entity: "--accent", Asset: "--quiet" };

const figure = $("#drawing");
const [surface, caption] = figure.children;
/** The drawing that is shown, if any. */
export let network;
let latestRequest;

export function clearDrawing() {
  network?.destroy();
  network = latestRequest = undefined;
  figure.hidden = true;
}

export async function draw({ nodes, edges }) {
  if (!nodes.size) return;
  latestRequest = nodes;
  await import("../vis/vis-network.min.js");
  const drawn = new Map([...nodes].slice(0, NODES_DRAWN));
  const links = edges.filter(({ from, to }) => drawn.has(from) && drawn.has(to));
  links.splice(EDGES_DRAWN);
  const data = {
    nodes: await Promise.all([...drawn].map(shape)),
    edges: links.map(({ from, type, to }) => ({ from, to, label: type })),
  };
  if (latestRequest !== nodes) return;
  const part = (shown, all, noun) => (shown < all ? `${shown} of ` : "") + count(all, noun);
  caption.textContent = [
    part(drawn.size, nodes.size, "node"),
    part(links.length, edges.length, "edge"),
  ].join(", ");

  Object.assign(figure, { hidden: false, ariaBusy: "true" });
  network = new vis.Network(surface, data, options());
  network.once("stabilizationIterationsDone", () => {
    network.setOptions({ physics: false });
    network.fit({ maxZoomLevel: 1.3 });
    figure.ariaBusy = "false";
  });
  network.on("click", ({ nodes: [key] }) => key && playerOf(drawn.get(key))?.());
}

async function shape([id, node]) {
  const image = pictureOf(node);
  const lines = [`${labelOf(node)} ${titleOf(node)}`, node.text];
  const tint = colour(node._labels.includes("AudioSegment") ? "--said" : COLOURS[kindOf(node)]);
  const ratio = await aspectRatio(image);
  const pictured = ratio && {
    image,
    shape: kindOf(node) === "Entity" ? "circularImage" : "image",
    // The size is half of the shorter side.
    size: Math.min(32, 56 / Math.max(ratio, 1 / ratio)),
  };
  return {
    id,
    label: (isTimed(node) ? lines : [titleOf(node)]).filter(Boolean).map(shortened).join("\n"),
    title: lines.filter(Boolean).join("\n"),
    color: tint,
    ...pictured,
  };
}

/** A picture's width over its height, or nothing if there is no such picture. */
function aspectRatio(src) {
  if (!src) return;
  return new Promise((resolve) => {
    const onload = ({ target }) => resolve(target.width / target.height);
    Object.assign(new Image(), { onload, onerror: () => resolve(), src });
  });
}

function shortened(text) {
  const letters = [...text.replace(/\s+/g, " ")];
  return letters.slice(0, LONGEST_LABEL).join("") + (letters.length > LONGEST_LABEL ? "…" : "");
}

/** A colour of the page as a canvas takes it, which knows neither var() nor light-dark(). */
function colour(name) {
  surface.style.color = `var(${name})`;
  return getComputedStyle(surface).color;
}

function options() {
  const face = getComputedStyle(figure).fontFamily;
  const halo = { face, strokeWidth: 4, strokeColor: colour("--side") };
  return {
    layout: { randomSeed: 1 },
    nodes: {
      shape: "dot",
      size: 14,
      font: { ...halo, size: 15, color: colour("--text") },
      shapeProperties: { useBorderWithImage: true },
    },
    edges: {
      arrows: { to: { enabled: true, scaleFactor: 0.6 } },
      color: colour("--quiet"),
      font: { ...halo, size: 11, color: colour("--quiet"), align: "middle" },
    },
    physics: {
      solver: "repulsion",
      repulsion: { nodeDistance: 125, springLength: 120 },
      stabilization: { iterations: 300, fit: false },
    },
    interaction: { keyboard: { enabled: true, bindToWindow: false, autoFocus: false } },
  };
}

// The values of a query's result, as the contents of table cells.

import { clock, element } from "./dom.js";
import { picture } from "./moments.js";
import { isEdge, isNode, isPath, labelOf, leaves, pictureOf, playerOf, titleOf } from "./nodes.js";

const ITEMS_SHOWN = 8;
const PLAYERS = new Map([
  ["image", "img"],
  ["video", "video"],
  ["audio", "audio"],
]);

export function render(value) {
  if (value === null) return element("small", {}, "null");
  if (typeof value !== "object") return renderScalar(String(value));
  if (JSON.isRawJSON?.(value)) return value.rawJSON;
  if (Array.isArray(value)) return renderList(value);
  if (isNode(value)) return renderNode(value);
  if (isEdge(value)) return renderProperties(value._type, value);
  if (isPath(value)) return renderPath(value);
  if (typeof value.content_type === "string" && "base64" in value) return renderPayload(value);
  return renderFields(Object.entries(value));
}

function renderList(list) {
  const items = list.slice(0, ITEMS_SHOWN).map((item) => element("span", {}, render(item)));
  const rest = list.length - items.length;
  const note = (rest > 0 || !list.length) && element("small", {}, rest ? `and ${rest} more` : "[]");
  return element("div", { className: "list" }, ...items, note);
}

function renderFields(entries) {
  const fields = entries.flatMap(([key, field]) => [
    element("dt", {}, key),
    element("dd", {}, render(field)),
  ]);
  return element("dl", {}, ...fields);
}

/** A node or an edge has every column of its table, so those that it lacks are left out. */
function renderProperties(summary, { _labels, _type, ...properties }) {
  const held = Object.entries(properties).filter(([, field]) => field !== null);
  return element("details", {}, element("summary", {}, summary), renderFields(held));
}

function renderNode(node) {
  const [url, onclick] = [pictureOf(node), playerOf(node)];
  const face = element(
    onclick ? "button" : "div",
    { onclick },
    url && picture(url),
    element("span", { className: "name" }, titleOf(node)),
    node.text && element("small", { className: "name", title: node.text }, node.text),
  );
  return element("div", { className: "node" }, face, renderProperties(labelOf(node), node));
}

function renderPath({ nodes, relationships }) {
  const steps = relationships.flatMap((edge, index) => {
    const isForward = leaves(edge, nodes[index], nodes[index + 1]);
    const arrow = isForward ? `${edge._type} →` : `← ${edge._type}`;
    return [renderProperties(arrow, edge), renderNode(nodes[index + 1])];
  });
  return element("div", { className: "path" }, renderNode(nodes[0]), ...steps);
}

/** Media times count from the epoch, and read better as a position. */
function renderScalar(text) {
  const time = text.match(/^1970-01-01T(\d\d):(\d\d):(\d\d)(\.\d\d)?\d*$/);
  if (!time) return text;
  const [hours, minutes, seconds] = time.slice(1, 4).map(Number);
  return element("time", { title: text }, clock(hours * 3600 + minutes * 60 + seconds), time[4]);
}

function renderPayload({ content_type, base64, bytes }) {
  const size = `${JSON.stringify(bytes)} bytes`;
  const tag = PLAYERS.get(content_type.split("/")[0]);
  if (!tag) return element("small", {}, size);
  const src = `data:${content_type};base64,${base64}`;
  return element(tag, { src, title: size, alt: size, controls: true, preload: "metadata" });
}

// The nodes, edges and paths in a query's result, and how a node is named, pictured and played.

import { faceUrl, nodeThumbnailUrl, thumbnailUrl } from "./api.js";
import { span } from "./moments.js";
import { play } from "./player.js";

/** Each node has just one of these labels, and an id that is unique among those that have it. */
const KINDS = ["Media", "Region", "Entity", "Asset"];

export const isNode = (value) => Array.isArray(value?._labels) && Boolean(kindOf(value));
export const isEdge = (value) => typeof value?._type === "string";
export const isPath = (value) =>
  Array.isArray(value?.relationships) &&
  value.nodes?.length === value.relationships.length + 1 &&
  value.nodes.every(isNode);

const is = (node, label) => node._labels.includes(label);
export const isTimed = (node) => is(node, "Media") || is(node, "Region");
export const kindOf = (node) => KINDS.find((kind) => is(node, kind));
export const labelOf = (node) => node._labels.find((each) => !KINDS.includes(each)) ?? kindOf(node);

/** Whether a path follows its edge from the source, `node`. IN_ASSET does not name its ends. */
export function leaves(edge, node, next) {
  if (!edge.source_id) return is(next, "Asset");
  return edge.source_id === node.id && edge.target_id === next.id;
}

/** A media time as seconds. Date alone would drop the microseconds. */
function seconds(time) {
  const [whole, fraction = 0] = time.split(".");
  return Date.parse(`${whole}Z`) / 1000 + Number(`0.${fraction}`);
}

function momentOf(node) {
  if (is(node, "Asset")) return { video_id: node.id, timestamp_start: 0 };
  if (is(node, "Entity")) return null;
  return {
    video_id: node.asset_id,
    chunk_id: is(node, "Region") ? undefined : node.id,
    timestamp_start: seconds(node.start_time),
    timestamp_end: seconds(node.end_time),
  };
}

/** An entity's or a file's name, or the times of media. */
export const titleOf = (node) => (isTimed(node) ? span(momentOf(node)) : (node.name ?? node.id));

export function pictureOf(node) {
  if (is(node, "Person")) return faceUrl(node.id);
  if (is(node, "Asset")) return node.kind === "audio" ? null : thumbnailUrl(node.id, 0);
  return isTimed(node) && !is(node, "AudioSegment") ? nodeThumbnailUrl(node.id) : null;
}

/** What a click on the node does, if anything. */
export function playerOf(node) {
  const moment = momentOf(node);
  return moment && (() => play(moment));
}

/** The nodes in some rows by key, and the edges that join two of them. */
export function graphOf(rows) {
  const nodes = new Map();
  const edges = new Map();
  const loose = [];
  const keyOf = (node) => `${kindOf(node)} ${node.id}`;
  const join = (from, { _type: type }, to) =>
    edges.set(JSON.stringify([from, type, to]), { from, type, to });

  function collect(value, row) {
    if (isNode(value)) {
      nodes.set(keyOf(value), value);
      row.set(keyOf(value), value);
    } else if (isEdge(value)) {
      loose.push([value, row]);
    } else if (isPath(value)) {
      collect(value.nodes, row);
      value.relationships.forEach((edge, index) => {
        const ends = value.nodes.slice(index, index + 2);
        const [from, to] = (leaves(edge, ...ends) ? ends : ends.reverse()).map(keyOf);
        join(from, edge, to);
      });
    } else if (value && typeof value === "object") {
      for (const item of Object.values(value)) collect(item, row);
    }
  }
  for (const row of rows) collect(Object.values(row), new Map());

  for (const [edge, row] of loose) {
    // Tables may share an id. An end that could be either of two nodes is left out, not guessed.
    const find = (id) =>
      [row, nodes]
        .map((among) => KINDS.map((kind) => `${kind} ${id}`).filter((key) => among.has(key)))
        .find((keys) => keys.length === 1)?.[0];
    // IN_ASSET does not name its ends, but holds between any media in the row and its asset.
    const pairs = edge.source_id
      ? [[find(edge.source_id), find(edge.target_id)]]
      : [...row].map(([key, node]) => [key, `Asset ${node.asset_id}`]);
    for (const [from, to] of pairs) if (nodes.has(from) && nodes.has(to)) join(from, edge, to);
  }
  return { nodes, edges: [...edges.values()] };
}

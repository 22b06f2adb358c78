// How a moment (a search result or a chat source) is named and pictured.

import { thumbnailUrl } from "./api.js";
import { clock, element } from "./dom.js";

/** File names by video id, kept current by the library. */
export const names = new Map();

export const nameOf = (moment) => names.get(moment.video_id) ?? moment.chunk_id;

export function span({ timestamp_start, timestamp_end }) {
  const [start, end] = [clock(timestamp_start), clock(timestamp_end)];
  return start === end ? start : `${start}–${end}`;
}

/** Sound has no frame to show, and keeps the placeholder behind the picture. */
export function thumbnail({ video_id, timestamp_start }) {
  const picture = element("img", { alt: "", loading: "lazy", onerror: () => picture.remove() });
  picture.src = thumbnailUrl(video_id, timestamp_start);
  return element("span", { className: "thumbnail" }, picture);
}

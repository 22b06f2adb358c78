// How a moment (a search result or a chat source) is named and pictured.

import { nodeThumbnailUrl, thumbnailUrl } from "./api.js";
import { clock, element } from "./dom.js";

/** File names by video id, kept current by the library. */
export const names = new Map();

export const nameOf = (moment) => names.get(moment.video_id) ?? moment.chunk_id;

export function span({ timestamp_start, timestamp_end }) {
  const [start, end] = [clock(timestamp_start), clock(timestamp_end)];
  return start === end ? start : `${start}–${end}`;
}

/** A picture that leaves the page if there is none. */
export function picture(src) {
  const onerror = ({ target }) => target.remove();
  return element("img", { alt: "", loading: "lazy", onerror, src });
}

/** The moment's best frame if it is known. Sound has none, and keeps the placeholder. */
export function thumbnail({ frame_id, video_id, timestamp_start }) {
  const url = frame_id ? nodeThumbnailUrl(frame_id) : thumbnailUrl(video_id, timestamp_start);
  return element("span", { className: "thumbnail" }, frame_id !== null && picture(url));
}

// A video's stored pieces. The graph holds clips, not the source file.

import { get, videoPath } from "./api.js";

/** The video, with `parts` (what plays, in order) and `lines` (what is said or captioned). */
export async function loadTimeline(videoId) {
  const video = await get(`${videoPath(videoId)}/timeline`);
  const ofType = (type) => video.chunks.filter((chunk) => chunk.type === type);
  const clips = ofType("VIDEO_CLIP");
  // A caption is stored on one frame, but describes its whole scene.
  const fromSceneStart = (line) => {
    const scene = line.type === "IMAGE" && clips[partAt(clips, line.timestamp_start)];
    return scene ? { ...line, timestamp_start: scene.timestamp_start } : line;
  };
  return {
    ...video,
    parts: clips.length ? clips : playedOnce(ofType("AUDIO_SEGMENT")),
    lines: video.chunks
      .filter((chunk) => chunk.content)
      .map(fromSceneStart)
      .sort((a, b) => a.timestamp_start - b.timestamp_start),
  };
}

/** A sound file's segments, less the sentences whose sound a wordless segment also holds. */
function playedOnce(segments) {
  const wordless = segments.filter((segment) => !segment.content);
  return segments.filter((segment) => {
    const middle = (segment.timestamp_start + segment.timestamp_end) / 2;
    const around = segment.content && wordless[partAt(wordless, middle)];
    return !(around && around.timestamp_start <= middle && middle < around.timestamp_end);
  });
}

/** The index of the part that plays at `time`. */
export function partAt(parts, time) {
  const index = parts.findIndex((part) => time < part.timestamp_end);
  return index < 0 ? parts.length - 1 : index;
}

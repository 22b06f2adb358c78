// Calls to /api/v1. A refusal is thrown as an Error with the server's reason and status.

const BASE = "api/v1";

export const mediaUrl = (id) => `${BASE}/media/${encodeURIComponent(id)}`;
export const nodeThumbnailUrl = (id) => `${BASE}/thumbnails/${encodeURIComponent(id)}`;
export const personPath = (id) => `/people/${encodeURIComponent(id)}`;
export const faceUrl = (id) => `${BASE}${personPath(id)}/face`;
export const videoPath = (id) => `/videos/${encodeURIComponent(id)}`;
export const thumbnailUrl = (id, time) => `${BASE}${videoPath(id)}/thumbnail?t=${time}`;

function authorization() {
  const token = localStorage.getItem("token");
  return token ? { Authorization: `Bearer ${token}` } : {};
}

function refusal(status, body) {
  return Object.assign(new Error(body?.detail ?? `The server answered ${status}.`), { status });
}

const unreachable = () => refusal(0, { detail: "The server cannot be reached." });
const fail = () => Promise.reject(unreachable());

export async function send(method, path, body, accept = "application/json") {
  const response = await fetch(BASE + path, {
    method,
    headers: { ...authorization(), Accept: accept, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(fail);
  if (!response.ok) throw refusal(response.status, await response.json().catch(() => null));
  return response;
}

const call = (method) => async (path, body) => (await send(method, path, body)).json().catch(fail);
export const [get, post, put] = ["GET", "POST", "PUT"].map(call);

/** The server-sent events of a POST, as [name, data]. EventSource can only GET. */
export async function* events(path, body) {
  const response = await send("POST", path, body, "text/event-stream");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let read; !(read = await reader.read()).done; ) {
    const blocks = (pending + read.value).split("\n\n");
    pending = blocks.pop();
    for (const block of blocks) {
      yield [block.match(/^event: (.*)/m)[1], JSON.parse(block.match(/^data: (.*)/m)[1])];
    }
  }
}

/** Upload a file and give its job. fetch cannot report an upload's progress. */
export function upload(file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `${BASE}/videos/ingest`);
    request.responseType = "json";
    for (const header of Object.entries(authorization())) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(unreachable());
    request.onload = () =>
      request.status === 202
        ? resolve(request.response)
        : reject(refusal(request.status, request.response));
    const form = new FormData();
    form.append("file", file);
    request.send(form);
  });
}

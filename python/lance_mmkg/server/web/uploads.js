// Dropped files: sent one at a time, then followed until they are ingested.

import { get, upload } from "./api.js";
import { $, element, iconButton } from "./dom.js";
import { loadLibrary } from "./library.js";

const POLL_MS = 400;
const pause = () => new Promise((resolve) => setTimeout(resolve, POLL_MS));

// The server ingests one file at a time, so sending more ahead would only fill its disk.
let queue = Promise.resolve();

function add(file) {
  const status = element("small", {}, "Waiting");
  const bar = element("progress", { value: 0 });
  const row = element(
    "li",
    {},
    element("span", { className: "name", title: file.name }, file.name),
    status,
    bar,
  );
  $("#jobs").append(row);
  const report = (stage, fraction) => {
    status.textContent = `${stage} ${Math.round(fraction * 100)}%`;
    bar.value = fraction;
  };
  const finish = (text, className) => {
    Object.assign(status, { textContent: text, className });
    bar.replaceWith(iconButton("×", "Dismiss", () => row.remove()));
  };
  queue = queue.then(async () => {
    try {
      const job = await ingest(file, report);
      await loadLibrary();
      finish(
        [job.duplicate ? "Already in the library" : "Added", ...job.warnings].join(". "),
        "done",
      );
      if (!job.duplicate && !job.warnings.length) setTimeout(() => row.remove(), 10000);
    } catch (error) {
      finish(error.message, "error");
    }
  });
}

async function ingest(file, report) {
  let job = await upload(file, (fraction) => report("Uploading", fraction));
  while (job.status !== "completed") {
    if (job.status === "failed") throw new Error(job.error);
    report(job.status === "queued" ? "Queued" : "Ingesting", job.progress);
    await pause();
    job = await get(`/videos/jobs/${job.job_id}`);
  }
  return job;
}

async function addEntry(entry) {
  if (entry.name.startsWith(".")) return;
  if (entry.isFile) return entry.file(add);
  const reader = entry.createReader();
  for (let batch; (batch = await new Promise((...done) => reader.readEntries(...done))).length; ) {
    for (const child of batch) await addEntry(child);
  }
}

$("#files").onchange = ({ target }) => {
  [...target.files].forEach(add);
  target.value = "";
};

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("#drop").classList.add("over");
});
addEventListener("dragleave", () => $("#drop").classList.remove("over"));
addEventListener("drop", (event) => {
  $("#drop").classList.remove("over");
  for (const item of event.dataTransfer.items) {
    if (item.kind !== "file") continue;
    event.preventDefault();
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) addEntry(entry);
    else add(item.getAsFile());
  }
});

// The people in the library: naming them, merging them and taking them off a video.

import { faceUrl, get, personPath, post, put } from "./api.js";
import { $, busy, clock, count, element, iconButton } from "./dom.js";
import { loadLanes } from "./lanes.js";
import { loadLibrary } from "./library.js";
import { names, picture, span, thumbnail } from "./moments.js";
import { play, refreshLanes } from "./player.js";

const list = $("#people-list");
const mergeButton = $("#merge");
const status = $("#people output");
/** The ticked people, by id, in the order in which they were ticked. */
const chosen = new Map();
let opened;

export async function loadPeople() {
  const [{ people }] = await Promise.all([get("/people"), loadLibrary()]);
  chosen.clear();
  offerMerge();
  list.replaceChildren(...people.map(card));
  $("#known-names").replaceChildren(
    ...people.filter((person) => person.is_named).map((person) => new Option(person.name)),
  );
}

/** Make an edit, show what it changed, and leave the focus on the person whom it concerns. */
async function edit(summary, work) {
  const id = await work();
  await Promise.all([loadPeople(), refreshLanes()]);
  status.value = summary;
  const shown = [...list.children].find((item) => item.personId === id);
  shown?.querySelector("summary").focus();
}

function card(person) {
  const times = [
    person.seconds_seen > 0 && `seen ${clock(Math.ceil(person.seconds_seen))}`,
    person.seconds_heard > 0 && `heard ${clock(Math.ceil(person.seconds_heard))}`,
  ];
  const tick = element("input", { type: "checkbox", ariaLabel: `Choose ${person.name}` });
  tick.onchange = () => {
    if (tick.checked) chosen.set(person.id, person);
    else chosen.delete(person.id);
    offerMerge();
  };
  return element(
    "li",
    { personId: person.id },
    element("label", { className: "face" }, face(person), tick),
    nameForm(person),
    iconButton("×", `Forget ${person.name}`, () => forget(person)),
    element("small", {}, times.filter(Boolean).join(" · ")),
    appearances(person),
  );
}

function face({ id, name, face_id }) {
  if (face_id) return picture(faceUrl(id));
  return element("span", { className: "initial" }, [...name][0]);
}

function nameForm({ id, name, is_named }) {
  const input = element("input", {
    type: "text",
    required: true,
    autocomplete: "off",
    defaultValue: is_named ? name : "",
    placeholder: name,
    ariaLabel: `Name of ${name}`,
  });
  input.setAttribute("list", "known-names");
  const onsubmit = (event) => {
    event.preventDefault();
    edit(`${name} is now ${input.value}.`, async () => {
      return (await put(`${personPath(id)}/name`, { name: input.value })).id;
    });
  };
  return element("form", { className: "row", onsubmit }, input, element("button", {}, "Save"));
}

function forget({ id, name }) {
  if (!confirm(`Forget ${name}, in every file?`)) return;
  edit(`${name} is forgotten.`, () => post("/delete", { node_ids: [id], table: "Entities" }));
}

function appearances(person) {
  const files = element("ul");
  const ontoggle = async ({ target }) => {
    if (target.open) opened = person.id;
    else if (opened === person.id) opened = undefined;
    if (!target.open) return;
    files.replaceChildren(...(await Promise.all(person.assets.map((id) => file(person, id)))));
  };
  const summary = element("summary", {}, `In ${count(person.assets.length, "file")}`);
  return element("details", { open: opened === person.id, ontoggle }, summary, files);
}

async function file(person, video_id) {
  const name = names.get(video_id);
  if (!name) return "";
  const lanes = (await loadLanes(video_id)).filter((lane) => lane.entity_id === person.id);
  const untag = (place, choice) =>
    iconButton("×", `Untag ${person.name} in ${place}`, () =>
      edit(`${person.name} is untagged in ${place}.`, async () => {
        await post("/untag", { name: person.name, type: "PERSON", ...choice });
        return person.id;
      }),
    );
  const entry = (kind, stretch) => {
    const moment = { ...stretch, video_id };
    const open = element(
      "button",
      { className: "entry", onclick: () => play(moment) },
      thumbnail(moment),
      element("span", { className: "name" }, span(moment)),
      element("small", {}, kind === "person" ? "Seen" : stretch.content || "Heard"),
    );
    const place = `${name} at ${span(moment)}`;
    return element("li", {}, open, untag(place, { node_ids: stretch.node_ids }));
  };
  const heading = element("span", { className: "name" }, name);
  return element(
    "li",
    {},
    element("h3", { className: "row" }, heading, untag(name, { video_id })),
    element("ul", {}, ...lanes.flatMap((lane) => lane.stretches.map((s) => entry(lane.kind, s)))),
  );
}

/** The ticked people. The first one stays, so it is one who has a name if any has. */
const merged = () => [...chosen.values()].sort((a, b) => b.is_named - a.is_named);

function offerMerge() {
  mergeButton.disabled = chosen.size < 2;
  mergeButton.textContent = chosen.size < 2 ? "Merge" : `Merge into ${merged()[0].name}`;
}

mergeButton.onclick = async () => {
  const [kept, ...others] = merged();
  const entity_ids = [kept, ...others].map((person) => person.id);
  const summary = `${others.map((person) => person.name).join(", ")} merged into ${kept.name}.`;
  await busy(mergeButton, () =>
    edit(summary, async () => {
      await post("/merge", { entity_ids });
      return kept.id;
    }),
  );
  offerMerge();
};

$("#people").addEventListener("show", loadPeople);

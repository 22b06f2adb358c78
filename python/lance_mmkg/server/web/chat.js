import { events } from "./api.js";
import { $, busy, element, iconButton } from "./dom.js";
import { loadLibrary } from "./library.js";
import { nameOf, span, thumbnail } from "./moments.js";
import { download, pick } from "./picks.js";
import { play } from "./player.js";

const form = $("#chat-form");
const messages = $("#messages");
let conversation = {};

form.onreset = () => {
  conversation = {};
  messages.replaceChildren();
};

form.onsubmit = async (event) => {
  event.preventDefault();
  const query = form.elements.query.value;
  form.elements.query.value = "";
  const steps = element("ul");
  const summary = element("summary", {}, "Thinking…");
  const reply = element(
    "li",
    { className: "answer" },
    element("details", { open: true }, summary, steps),
  );
  messages.append(element("li", { className: "question" }, query), reply);
  const add = (parent, ...nodes) => {
    parent.append(...nodes);
    messages.scrollTop = messages.scrollHeight;
  };
  const asked = conversation;
  try {
    await busy(form.querySelector(".primary"), async () => {
      for await (const [name, data] of events("/chat", { query, session_id: asked.id })) {
        if (name === "error") throw new Error(data.detail);
        if (name === "step") {
          add(steps, element("li", {}, element("b", {}, data.name), ` ${data.detail}`));
        } else {
          asked.id = data.session_id;
          await loadLibrary();
          add(
            reply,
            answerText(data),
            ...(data.supercuts ?? []).map(film),
            element("ol", { className: "sources" }, ...data.sources.map(source)),
          );
        }
      }
    });
  } catch (error) {
    add(reply, element("pre", { className: "error", role: "alert" }, error.message));
  }
  summary.textContent = "Steps";
  summary.parentElement.open = false;
};

/** The answer, with each "[n]" that names a source made a button. */
function answerText({ answer, sources }) {
  const pieces = answer.split(/(\[\d+\])/).map((piece) => {
    const cited = sources[piece.match(/^\[(\d+)\]$/)?.[1] - 1];
    if (!cited) return piece;
    return element("button", { className: "citation", onclick: () => play(cited) }, piece);
  });
  return element("p", {}, ...pieces);
}

function film(request) {
  const button = element("button", { className: "primary" }, "Download the supercut");
  button.onclick = () => busy(button, () => download(request));
  return button;
}

function source(moment, index) {
  const open = element(
    "button",
    { className: "entry", onclick: () => play(moment) },
    thumbnail(moment),
    element("span", { className: "name" }, `[${index + 1}] ${nameOf(moment)} · ${span(moment)}`),
    element("small", {}, moment.content),
  );
  return element(
    "li",
    {},
    open,
    iconButton("+", "Add to the supercut", () => pick(moment)),
  );
}

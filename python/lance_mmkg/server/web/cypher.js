import { send } from "./api.js";
import { $, clock, count, element, onSubmit } from "./dom.js";

const ROWS_SHOWN = 200;
const ITEMS_SHOWN = 8;
const PLAYERS = new Map([
  ["image", "img"],
  ["video", "video"],
  ["audio", "audio"],
]);

const form = $("#cypher-form");

form.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
    form.querySelector(".primary").click();
};

onSubmit(form, $("#table"), async ({ query, parameters, picture }) => {
  const [file] = picture.files;
  const response = await send("POST", "/query", {
    query: query.value,
    parameters: parseParameters(parameters.value),
    binary_parameters: file ? { picture: await base64(file) } : {},
  });
  const { columns, rows } = parseExactly(await response.text());
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const body = rows.slice(0, ROWS_SHOWN).map((row) =>
    line(
      "td",
      columns.map((name) => render(row[name])),
    ),
  );
  $("#table").replaceChildren(element("table", {}, line("th", columns), ...body));
  return (rows.length > ROWS_SHOWN ? `First ${ROWS_SHOWN} of ` : "") + count(rows.length, "row");
});

/** Numbers keep their digits: JavaScript would round a large integer and turn 2.0 into 2. */
function parseExactly(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context ? JSON.rawJSON(context.source) : value,
  );
}

function parseParameters(text) {
  try {
    return parseExactly(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The parameters are not JSON: ${error.message}`);
  }
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1]);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function render(value) {
  if (value === null) return element("small", {}, "null");
  if (typeof value !== "object") return renderScalar(String(value));
  if (JSON.isRawJSON?.(value)) return value.rawJSON;
  if (Array.isArray(value)) {
    const items = value.slice(0, ITEMS_SHOWN).map((item) => element("span", {}, render(item)));
    const rest = value.length - items.length;
    const note =
      (rest > 0 || !value.length) && element("small", {}, rest ? `and ${rest} more` : "[]");
    return element("div", { className: "list" }, ...items, note);
  }
  if (typeof value.content_type === "string" && "base64" in value) return renderPayload(value);
  const fields = Object.entries(value).flatMap(([key, field]) => [
    element("dt", {}, key),
    element("dd", {}, render(field)),
  ]);
  return element("dl", {}, ...fields);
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

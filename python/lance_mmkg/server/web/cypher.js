import { send } from "./api.js";
import { $, count, element, respond } from "./dom.js";
import { clearDrawing, draw } from "./drawing.js";
import { graphOf } from "./nodes.js";
import { render } from "./values.js";

const ROWS_SHOWN = 200;

const form = $("#cypher-form");

form.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
    form.querySelector(".primary").click();
};

form.onsubmit = (event) => {
  event.preventDefault();
  respond(form, $("#table"), () => run(form.elements));
};

async function run({ query, parameters, picture }) {
  clearDrawing();
  const [file] = picture.files;
  const response = await send("POST", "/query", {
    query: query.value,
    parameters: parseParameters(parameters.value),
    binary_parameters: file ? { picture: await base64(file) } : {},
    vector_sizes: true,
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
  draw(graphOf(rows));
  return (rows.length > ROWS_SHOWN ? `First ${ROWS_SHOWN} of ` : "") + count(rows.length, "row");
}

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

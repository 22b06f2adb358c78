// Small helpers for building the page. Strings always become text nodes, never markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function iconButton(symbol, label, onclick) {
  return element("button", { className: "icon", title: label, ariaLabel: label, onclick }, symbol);
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const pad = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

let noticeTimer;
export function notify(message) {
  Object.assign($("#notice"), { textContent: message, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("#notice").hidden = true), 8000);
}

/** Keep a button disabled, with a spinner, while `work` runs. */
export async function busy(button, work) {
  Object.assign(button, { disabled: true, ariaBusy: "true" });
  try {
    return await work();
  } finally {
    Object.assign(button, { disabled: false, ariaBusy: "false" });
  }
}

/** Answer a form with `work`, which returns a summary. A failure is shown in `results`. */
export async function respond(form, results, work) {
  const { status } = form.elements;
  const started = performance.now();
  status.value = "";
  try {
    const summary = await busy(form.querySelector(".primary"), work);
    if (summary) status.value = `${summary} in ${Math.round(performance.now() - started)} ms`;
  } catch (error) {
    results.replaceChildren(element("pre", { className: "error", role: "alert" }, error.message));
  }
}

/** Make a row of buttons one stop for Tab, in which the arrow keys, Home and End move. */
export function arrowKeys(row) {
  const buttons = [...row.children];
  const rove = (current) => buttons.forEach((each) => (each.tabIndex = each === current ? 0 : -1));
  rove(buttons[0]);
  row.addEventListener("focusin", ({ target }) => rove(target));
  row.onkeydown = (event) => {
    const at = buttons.indexOf(event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    buttons.at(to % buttons.length).focus();
  };
}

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

/** Handle a form with `work`, which returns a summary. A failure is shown in `results`. */
export function onSubmit(form, results, work) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const { status } = form.elements;
    const started = performance.now();
    status.value = "";
    try {
      const summary = await busy(form.querySelector(".primary"), () => work(form.elements));
      status.value = `${summary} in ${Math.round(performance.now() - started)} ms`;
    } catch (error) {
      results.replaceChildren(element("pre", { className: "error", role: "alert" }, error.message));
    }
  };
}

import { send } from "./api.js";
import { $, notify } from "./dom.js";
import { loadLibrary } from "./library.js";
import "./chat.js";
import "./cypher.js";
import "./search.js";
import "./uploads.js";

addEventListener("unhandledrejection", (event) => notify(event.reason.message));

const tabs = document.querySelectorAll("[role=tab]");
for (const chosen of tabs) {
  chosen.onclick = () => {
    for (const tab of tabs) {
      const panel = document.getElementById(tab.getAttribute("aria-controls"));
      tab.ariaSelected = String(tab === chosen);
      panel.hidden = tab !== chosen;
      if (tab === chosen) panel.querySelector("[name=query]").focus();
    }
  };
}

async function start() {
  const dialog = $("#sign-in");
  const { token, status } = dialog.firstElementChild.elements;
  try {
    await send("POST", "/session");
  } catch (error) {
    if (error.status !== 401) throw error;
    status.value = token.value ? "That is not the server's token." : "";
    dialog.onclose = () => {
      localStorage.setItem("token", token.value.trim());
      start();
    };
    return dialog.showModal();
  }
  // Other programs can add to the library too.
  addEventListener("focus", loadLibrary);
  await loadLibrary();
}

start();

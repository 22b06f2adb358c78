import { send } from "./api.js";
import { $, notify } from "./dom.js";
import { loadLibrary } from "./library.js";
import { searchFromUrl } from "./search.js";
import "./chat.js";
import "./cypher.js";
import "./people.js";
import "./settings.js";
import "./uploads.js";

addEventListener("unhandledrejection", (event) => {
  notify(event.reason.message);
  // A call that the server refused or missed is no fault of the page.
  if ("status" in event.reason) event.preventDefault();
});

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
  await searchFromUrl();
}

start();

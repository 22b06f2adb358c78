// The main panels. One that is chosen gets a "show" event.

import { $, arrowKeys } from "./dom.js";

const tabs = $("[role=tablist]");
const panelOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));

export function showPanel(chosen) {
  for (const tab of tabs.children) {
    const panel = panelOf(tab);
    panel.hidden = panel !== chosen;
    tab.ariaSelected = String(!panel.hidden);
  }
  chosen.dispatchEvent(new Event("show"));
}

arrowKeys(tabs);
for (const tab of tabs.children) {
  tab.onclick = () => {
    showPanel(panelOf(tab));
    panelOf(tab).querySelector("[name=query]")?.focus();
  };
}

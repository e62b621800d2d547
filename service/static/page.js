// The tabs and the API key.

import { detect } from "./detect.js";
import { byId } from "./dom.js";
import { rank } from "./rank.js";

// Each tab starts when it is first shown.
const STARTS = { detect, rank };
const started = new Set();
const tabs = [...document.querySelectorAll("[role=tab]")];

function select(tab) {
  for (const each of tabs) {
    [each.ariaSelected, each.tabIndex] = [each === tab, each === tab ? 0 : -1];
    byId(each.getAttribute("aria-controls")).hidden = each !== tab;
  }
  const name = tab.getAttribute("aria-controls");
  history.replaceState(null, "", `#/${name}`);
  if (!started.has(name)) STARTS[name]();
  started.add(name);
}

const selectAddressed = () => select(tabs.find((tab) => location.hash === `#/${tab.getAttribute("aria-controls")}`) ?? tabs[0]);

for (const [index, tab] of tabs.entries()) {
  tab.addEventListener("click", () => select(tab));
  tab.addEventListener("keydown", ({ key }) => {
    const next = { ArrowLeft: tabs.at(index - 1), ArrowRight: tabs[(index + 1) % tabs.length] }[key];
    next?.focus();
    next?.click();
  });
}
byId("key").addEventListener("change", () => {
  for (const name of started) STARTS[name]();
});
addEventListener("hashchange", selectAddressed);
selectAddressed();

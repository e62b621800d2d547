import { startDetect } from "./detect.js";
import { startRank } from "./rank.js";
import { byId } from "./shared.js";

const tabs = document.querySelectorAll("[role=tab]");
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    for (const each of tabs) {
      each.ariaSelected = each === tab;
      byId(each.getAttribute("aria-controls")).hidden = each !== tab;
    }
  });
}

function start() {
  startDetect();
  startRank();
}

byId("key").addEventListener("change", start);
start();

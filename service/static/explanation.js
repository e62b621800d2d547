// The parts of an offer's score: how it differs from the average offer, whose score is `base`.

import { element } from "./dom.js";

const MAIN_PARTS = 3;
// A smaller part would read as 0.00.
const LEAST_MAIN = 0.005;

const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;
const effect = (value) => (value < 0 ? "lowers" : "raises");

function line(className, name, value, ...bar) {
  return element("div", { className: `part ${className}` }, name, ...bar, element("b", {}, signed(value)));
}

// `parts` come largest first.
function bars(parts) {
  const [[, largest]] = parts;
  return parts.map(([name, value]) => {
    const bar = element("i", {});
    bar.style.width = `${Math.abs((100 * value) / largest) || 0}%`;
    return line(effect(value), name, value, bar);
  });
}

// The largest parts at a glance, and all of them when it is opened.
export function explain({ base, ...explanation }, score) {
  const parts = Object.entries(explanation).map(([name, value]) => [name.replace("features.", ""), value]);
  parts.sort(([, first], [, second]) => Math.abs(second) - Math.abs(first));
  const main = parts.filter(([, value]) => Math.abs(value) >= LEAST_MAIN).slice(0, MAIN_PARTS);
  const glance = main.flatMap(([name, value]) => [element("span", { className: effect(value) }, `${name} ${signed(value)}`), " "]);
  const details = element("details", {}, element("summary", {}, ...(glance.length ? glance : ["an average offer"])));
  const fill = () => details.append(line("", "average offer", base), ...bars(parts), line("", "score", score));
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

// The buttons that pin and boost one offer, and what they do to the request.

import { button, element } from "./dom.js";
import { withValue } from "./request.js";

const BOOST = 1;

const pins = (request) => request.rules?.pin ?? [];
const boosts = (request) => Object.entries(request.rules?.boost ?? {});
// 7 and "7" are one id.
const isPinned = (id, request) => pins(request).map(String).includes(id);
const isBoosted = (id, request) => boosts(request).some(([each]) => each === id);

function togglePin(id, request) {
  const others = pins(request).filter((each) => String(each) !== id);
  return withValue(request, "rules.pin", isPinned(id, request) ? others : [...others, id]);
}

function toggleBoost(id, request) {
  const others = boosts(request).filter(([each]) => each !== id);
  return withValue(request, "rules.boost", Object.fromEntries(isBoosted(id, request) ? others : [...others, [id, BOOST]]));
}

const RULES = {
  pin: { text: "Pin", holds: isPinned, toggle: togglePin },
  boost: { text: "Boost", holds: isBoosted, toggle: toggleBoost },
};

export function ruleButtons(id, request) {
  const buttons = Object.entries(RULES).map(([name, { text, holds }]) =>
    Object.assign(button(text), { name, value: String(id), ariaPressed: holds(String(id), request) }));
  return element("div", { className: "rules" }, ...buttons);
}

// The request after one of those buttons was pressed.
export const withRuleToggled = (request, { name, value: id }) => RULES[name].toggle(id, request);

// The score threshold: the model's own, until the user chooses one.

import { byId } from "./dom.js";

const slider = byId("threshold");
const reset = byId("own-threshold");
let modelsOwn = slider.value;
let isChosen = false;

// The page asks for all that the slider can show, so that moving it needs no request.
export const LOWEST_THRESHOLD = slider.min;

export const threshold = () => slider.value;

// The service rounds scores up. One that reads as the threshold was under it, and the command would drop it.
export const passes = ({ score }) => score > Number(slider.value) || slider.value === slider.min;

function show() {
  if (!isChosen) slider.value = modelsOwn;
  byId("threshold-value").textContent = Number(slider.value).toFixed(2);
  reset.disabled = !isChosen;
}

export function followThresholdOf(student) {
  modelsOwn = student.score_threshold;
  show();
}

export function onThresholdChanged(action) {
  const changed = (chosen) => {
    isChosen = chosen;
    show();
    action();
  };
  slider.addEventListener("input", () => changed(true));
  reset.addEventListener("click", () => changed(false));
}

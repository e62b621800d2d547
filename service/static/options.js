// The options of a detection. Some go with the model, and the others describe one image.

import { button, byId } from "./dom.js";

// As warnings spell what they assumed or advise.
const ADVISED = /\b(?:(?:bands|value_range)=[-+\d.,e]*\d|scale=auto)/g;

const imageForm = byId("image-options");
const forms = [byId("model-options"), imageForm];

export const optionInputs = forms.flatMap((form) => [...form.querySelectorAll("[name]")]);
export const option = (name) => optionInputs.find((input) => input.name === name);

export function readOptions() {
  const entries = forms.flatMap((form) => [...new FormData(form)]);
  const options = Object.fromEntries(entries.map(([name, value]) => [name, value.trim()]));
  const isAuto = byId("auto-scale").checked || options.scale.toLowerCase() === "auto";
  return isAuto ? { ...options, scale: "auto" } : options;
}

export const clearImageOptions = () => imageForm.reset();

// Pairs of an option's name and value.
export const advised = ({ message }) => (message.match(ADVISED) ?? []).map((advice) => advice.split("="));

function takeAdvice(name, value) {
  if (name === "scale") return byId("auto-scale").checked || byId("auto-scale").click();
  option(name).value = value;
  option(name).dispatchEvent(new Event("change", { bubbles: true }));
}

export function adviceButtons(warning) {
  const text = (name) => (name === "scale" ? "Choose the scale automatically" : `Set ${name}`);
  return advised(warning).map(([name, value]) => button(text(name), () => takeAdvice(name, value)));
}

export function onOptionChanged(action) {
  for (const form of forms) {
    form.addEventListener("change", action);
    form.addEventListener("submit", (event) => event.preventDefault());
  }
}

byId("auto-scale").addEventListener("change", ({ target }) => (option("scale").disabled = target.checked));

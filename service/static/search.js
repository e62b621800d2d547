// The search form, as a view of a request to rank.

import { byId, element } from "./dom.js";
import { InputError, labelOf, pathOf } from "./errors.js";
import { codesFor, suggestions, titleOf } from "./places.js";
import { valueAt, withValue } from "./request.js";

const PLACES = { origins: "From", destinations: "To" };
const form = byId("search");

for (const day of ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]) {
  const box = element("input", { type: "checkbox", name: "weekdays", value: day });
  box.dataset.within = "query";
  byId("weekdays").append(element("label", {}, box, day));
}

export const searchInputs = [...form.querySelectorAll("input")];

const list = (value) => (Array.isArray(value) ? value : []);
const offeredPlaces = (request) => new Set(list(request.candidates).flatMap((offer) => [offer?.origin, offer?.destination]));

// The places that the request holds, which for a pasted one may not be those that its words suggest.
export function showPlaces(request) {
  const lines = Object.entries(PLACES).flatMap(([name, word]) => {
    const codes = list(request.query?.[name]).map(String);
    return codes.length ? `${word} ${codes.map((code) => `${code}: ${titleOf(code)}`).join("; ")}` : [];
  });
  byId("understood").textContent = lines.join("\n");
}

export function fillForm(request) {
  for (const input of searchInputs) {
    const value = valueAt(request, pathOf(input));
    if (input.name === "weekdays") input.checked = String(value).toLowerCase().includes(input.value);
    else if (input.type === "checkbox") input.checked = value === true;
    else input.value = Array.isArray(value) ? value.join(", ") : (value ?? "");
  }
}

function readField(input, request) {
  // A browser gives a half-typed number or date as an empty one.
  if (input.validity.badInput) throw new InputError(`“${labelOf(input)}” is not a ${input.type}.`, input);
  if (input.name === "weekdays") return new FormData(form).getAll("weekdays");
  if (input.type === "checkbox") return input.checked || undefined;
  if (input.name in PLACES) return codesFor(input.value, offeredPlaces(request));
  if (input.value === "") return undefined;
  return input.type === "number" ? Number(input.value) : input.value;
}

// The request with one field as the form has it.
export const withField = (request, input) => withValue(request, pathOf(input), readField(input, request));

export function suggestPlaces(input, request) {
  input.list?.replaceChildren(...suggestions(input.value, offeredPlaces(request)).map((text) => new Option("", text)));
}

// The search form, as a view of a request to rank.

import { byId, element } from "./dom.js";
import { suggestions, understand } from "./places.js";

const PLACES = { origins: "From", destinations: "To" };
const fields = byId("search").elements;

for (const day of ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]) {
  const box = element("input", { type: "checkbox", name: "weekdays", value: day });
  byId("search").querySelector("fieldset").append(element("label", {}, box, day));
}

const list = (value) => (Array.isArray(value) ? value : []);
const offeredPlaces = (request) => new Set(list(request.candidates).flatMap((offer) => [offer?.origin, offer?.destination]));

function showPlaces(request) {
  const lines = Object.entries(PLACES).flatMap(([name, word]) => {
    const places = understand(fields[name].value, offeredPlaces(request));
    return places.length ? `${word} ${places.map(({ title, codes }) => `${title}: ${codes.join(" ")}`).join("; ")}` : [];
  });
  byId("understood").textContent = lines.join("\n");
}

export function fillForm(request) {
  const values = { ...request.query, top_k: request.top_k, max_per_destination: request.diversity?.max_per_destination };
  for (const input of byId("search").querySelectorAll("input")) {
    const value = values[input.name];
    if (input.name === "explain") input.checked = request.explain === true;
    else if (input.name === "weekdays") input.checked = String(value).toLowerCase().includes(input.value);
    else input.value = Array.isArray(value) ? value.join(", ") : (value ?? "");
  }
  showPlaces(request);
}

// The request with one field as the form has it. The rest stays as it was written.
export function withField(request, name) {
  const { type, value: text } = fields[name];
  let value = text === "" ? undefined : type === "number" ? Number(text) : text;
  if (name === "explain") return { ...request, explain: fields.explain.checked || undefined };
  if (name === "top_k") return { ...request, top_k: value };
  if (name === "max_per_destination") {
    const diversity = { ...request.diversity, max_per_destination: value };
    return { ...request, diversity: Object.values(diversity).some((each) => each !== undefined) ? diversity : undefined };
  }
  if (name === "weekdays") value = new FormData(byId("search")).getAll(name);
  if (name in PLACES) {
    const offered = offeredPlaces(request);
    value = [...new Set(understand(text, offered).flatMap(({ codes }) => codes))];
    fields[name].list.replaceChildren(...suggestions(text, offered).map((each) => new Option("", each)));
    showPlaces(request);
  }
  return { ...request, query: { ...request.query, [name]: value } };
}

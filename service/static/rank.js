import { byId, call, element, showError, showTiming, showWarnings } from "./shared.js";

const panel = byId("rank");
const form = byId("search");
const text = byId("request");
const LISTS = ["origins", "destinations"];
const UNMET = {
  origins: "other origin", destinations: "other destination", depart_from: "too early", depart_to: "too late",
  weekdays: "other weekday", min_nights: "too short", max_nights: "too long", max_price: "too dear",
};
let latest = 0, typing;

for (const day of ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]) {
  const box = Object.assign(element("input", ""), { type: "checkbox", name: "weekdays", value: day });
  form.querySelector("fieldset").append(element("label", "", box, day));
}

function readRequest() {
  try {
    return JSON.parse(text.value) ?? {};
  } catch (error) {
    throw new Error(`The request is not valid JSON: ${error.message}`);
  }
}

function fillForm(query) {
  for (const input of form.querySelectorAll("input")) {
    const value = query?.[input.name];
    if (input.type === "checkbox") input.checked = String(value).toLowerCase().includes(input.value);
    else input.value = value ?? "";
  }
}

function readForm() {
  const query = { weekdays: new FormData(form).getAll("weekdays") };
  for (const { name, type, value } of form.querySelectorAll("input:not([type=checkbox])")) {
    if (LISTS.includes(name)) query[name] = value.split(/[\s,]+/).filter(Boolean);
    else query[name] = value === "" ? undefined : type === "number" ? Number(value) : value;
  }
  return query;
}

function legCell(leg) {
  if (!leg?.departure) return element("td", "", leg ? "Date unknown" : "One way");
  const style = { weekday: "short", day: "numeric", month: "short", timeZone: "UTC" };
  const day = new Date(leg.departure.slice(0, 10)).toLocaleDateString("en-GB", style);
  const stops = leg.stops == null ? "" : ["nonstop", "1 stop"][leg.stops] ?? `${leg.stops} stops`;
  const details = [leg.departure.slice(11, 16), stops, leg.carrier].filter(Boolean).join(" · ");
  return element("td", "", day, element("small", "", details));
}

function row({ id, probability, unmet }, offer) {
  return element("tr", unmet.length ? "unmet" : "",
    element("td", "", `${offer.origin} → ${offer.destination}`, element("small", "id", id)),
    legCell(offer.outbound), legCell(offer.inbound),
    element("td", "", Number(offer.price).toLocaleString("en")),
    element("td", "", `${(100 * probability).toFixed(1)}%`),
    element("td", "", ...unmet.map((field) => element("span", "tag", UNMET[field] ?? field))));
}

async function rank(fromForm) {
  const turn = ++latest;
  try {
    const request = readRequest();
    if (fromForm) text.value = JSON.stringify({ ...request, query: { ...request.query, ...readForm() } }, null, 1);
    else fillForm(request.query);
    const { answer, ms } = await call("rank", text.value);
    if (turn !== latest) return;
    const offers = new Map(request.candidates.map((offer) => [offer.id, offer]));
    const matching = answer.ranking.filter(({ unmet }) => !unmet.length).length;
    byId("rank-summary").textContent = `${matching} of ${answer.ranking.length} offers meet the search`;
    byId("flights").replaceChildren(...answer.ranking.map((ranked) => row(ranked, offers.get(ranked.id))));
    showTiming(panel, ms, offers.size / 500);
    showWarnings(panel, answer.warnings);
  } catch (error) {
    if (turn !== latest) return;
    byId("flights").replaceChildren();
    byId("rank-summary").textContent = "";
    showError(panel, error);
  }
}

export async function startRank() {
  text.value ||= JSON.stringify(await (await fetch("static/sample-search.json")).json(), null, 1);
  rank(false);
}

for (const source of [form, text]) {
  source.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(rank, 200, source === form);
  });
}

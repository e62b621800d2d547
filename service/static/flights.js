// Ranked offers as rows.

import { element } from "./dom.js";
import { placeOf } from "./places.js";

const UNMET = {
  origins: "other origin", destinations: "other destination", depart_from: "too early", depart_to: "too late",
  weekdays: "other weekday", min_nights: "too short", max_nights: "too long", max_price: "too dear",
  max_stops: "too many stops", return_weekdays: "other return day", depart_hours: "other hour",
  return_hours: "other return hour", excluded_places: "excluded place",
};
const MAIN_REASONS = 3;
const TIME = /^(\d{4})-?(\d\d)-?(\d\d)(?:.(\d\d):?(\d\d)?[\d:.,]*\s*(?:(Z)|([+-]\d\d):?(\d\d)?[\d:.]*)?)?$/i;
const formats = new Map();

const small = (text, className = "") => element("small", { className }, text);

// Making a format takes far longer than using it.
function format(Kind, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Kind("en-GB", options));
  return formats.get(key);
}

// The day and time on the airport's clock. As in the service, an offset is converted where the zone is known.
function localTime(text, airport) {
  const [, year, month, day, hour, minute = "00", utc, offsetHours, offsetMinutes = "00"] = TIME.exec(text.trim()) ?? [];
  const zone = (utc || offsetHours) && placeOf(airport)?.zone;
  const offset = zone && offsetHours ? `${offsetHours}:${offsetMinutes}` : "Z";
  const moment = new Date(`${year}-${month}-${day}T${hour ?? "00"}:${minute}${offset}`);
  try {
    const spell = (style) => format(Intl.DateTimeFormat, { ...style, timeZone: zone || "UTC" }).format(moment);
    return [spell({ weekday: "short", day: "numeric", month: "short" }), hour && spell({ timeStyle: "short" })];
  } catch {
    // A week date, or a zone newer than the browser.
    return [text];
  }
}

function legCell(leg, airport) {
  if (!leg?.departure) return element("td", {}, leg ? "Date unknown" : "One way");
  const [day, time] = localTime(leg.departure, leg.origin ?? airport);
  const stops = leg.stops == null ? "" : (["nonstop", "1 stop"][leg.stops] ?? `${leg.stops} stops`);
  return element("td", { className: "leg" }, time ? `${day} ${time}` : day, small([stops, leg.carrier].filter(Boolean).join(" · ")));
}

function price(amount, currency) {
  const digits = { minimumFractionDigits: Number.isInteger(Number(amount)) ? 0 : 2 };
  return [currency?.trim().toUpperCase(), format(Intl.NumberFormat, digits).format(amount)].filter(Boolean).join(" ");
}

const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;
const effect = (value) => (value < 0 ? "lowers" : "raises");

// How an offer differs from the average one, whose score is `base`: the most at a glance, and all when opened.
function reasons({ base, ...explanation }, score) {
  const parts = Object.entries(explanation).map(([name, value]) => [name.replace("features.", ""), value]);
  parts.sort(([, first], [, second]) => Math.abs(second) - Math.abs(first));
  const main = parts.filter(([, value]) => Math.abs(value) >= 0.005).slice(0, MAIN_REASONS).map(([name, value]) => element("span", { className: effect(value) }, `${name} ${signed(value)}`));
  const line = (className, name, value, ...bar) => element("div", { className: `part ${className}` }, name, ...bar, element("b", {}, signed(value)));
  const bars = () => parts.map(([name, value]) => {
    const bar = element("i", {});
    bar.style.width = `${Math.abs((100 * value) / parts[0][1]) || 0}%`;
    return line(effect(value), name, value, bar);
  });
  const details = element("details", {}, element("summary", {}, ...(main.length ? main : ["an average offer"]).flatMap((each) => [each, " "])));
  details.addEventListener("toggle", () => details.append(line("", "average offer", base), ...bars(), line("", "score", score)), { once: true });
  return details;
}

export function flightRows(ranking, { query, candidates }) {
  const offers = new Map(candidates.map((offer) => [String(offer.id), offer]));
  const currency = query?.currency || candidates.find((offer) => offer.currency)?.currency;
  return ranking.map(({ id, score, probability, unmet, explanation }) => {
    const offer = offers.get(String(id));
    const tags = unmet.map((field) => element("span", { className: "tag" }, UNMET[field] ?? field.replaceAll("_", " ")));
    return element("tr", { className: unmet.length ? "unmet" : "" },
      element("td", {}, `${offer.origin} → ${offer.destination}`, small(placeOf(offer.destination)?.city ?? ""), small(id, "id")),
      legCell(offer.outbound, offer.origin),
      legCell(offer.inbound, offer.destination),
      element("td", { className: "price" }, price(offer.price, currency)),
      element("td", { className: "chance" }, `${(100 * probability).toFixed(1)}%`),
      element("td", { className: "reasons" }, ...tags, explanation ? reasons(explanation, score) : ""));
  });
}

// Places by name. The service takes codes, so the page looks up what is typed, and each airport's time zone.

import { call } from "./service.js";

const MOST_SUGGESTIONS = 8;
const MOST_NAMESAKES = 12;
// The table has these under their local names, or those of the towns that their airports lie in.
const ALSO_CALLED = {
  Bali: "DPS", Cologne: "CGN", "Czech Republic": "CZ", Florence: "FLR", Genoa: "GOA", Goa: "GOI", Montreal: "YMQ",
  Naples: "NAP", Saigon: "SGN", Seville: "SVQ", Turin: "TRN", Turkey: "TR", UAE: "AE", UK: "GB", USA: "US",
  Venice: "VCE", "Xi'an": "SIA",
};
const [STARTS, HAS_WORDS, EXACT] = [1, 2, 3];
const regions = new Intl.DisplayNames("en", { type: "region" });
const byCode = new Map();
// Countries, cities and airports. `codes` stand for one in a query, and a `major` one hides its namesakes.
const named = [];

const plain = (text) => text.normalize("NFD").replace(/[\p{M}'’]/gu, "").toLowerCase().replace(/[^\p{L}\d]+/gu, " ").trim();

export const placeOf = (code) => byCode.get(String(code).trim().toUpperCase());

function add(name, title, codes, { airports = codes, major = false } = {}) {
  named.push({ name: plain(name), spelt: plain(title), title, codes, airports, major });
}

export async function loadPlaces(task) {
  if (byCode.size) return;
  const { answer } = await call("static/places.json", undefined, task);
  const cities = new Map();
  for (const [code, airport, city, country, zone] of answer) {
    if (!byCode.has(country)) {
      byCode.set(country, { title: regions.of(country) });
      add(regions.of(country), regions.of(country), [country], { major: true });
    }
    const title = `${city || airport} (${byCode.get(country).title})`;
    byCode.set(code, { code, airport, city, title, zone });
    cities.set(title, [...(cities.get(title) ?? []), byCode.get(code)]);
  }
  for (const [title, places] of cities) {
    // A city of several airports has a code of its own, and no airport's name.
    const [airports, whole] = [places.map(({ code }) => code), places.find(({ airport }) => !airport)];
    add(places[0].city, title, whole ? [whole.code] : airports, { airports, major: Boolean(whole) });
  }
  for (const [code, airport] of answer) if (airport) add(airport, `${airport} (${code})`, [code]);
  for (const [name, code] of Object.entries(ALSO_CALLED)) add(name, name, [code], { major: true });
}

// Best first, each with how well it fits and whether an offer uses it.
function matches(text, offered) {
  const words = plain(text);
  const found = named.flatMap((place) => {
    const isExact = place.name === words || place.spelt === words;
    const fit = isExact ? EXACT : ` ${place.name} `.includes(` ${words} `) ? HAS_WORDS : place.spelt.startsWith(words) && STARTS;
    return words && fit ? { ...place, fit, isOffered: place.airports.some((code) => offered.has(code)) } : [];
  });
  return found.sort((first, second) => second.fit - first.fit || second.major - first.major || second.isOffered - first.isOffered);
}

// Nothing says which Dublin is the large one. Unless the offers tell, all are meant, and no flight is left out.
// An airport named for a city counts too, since it may lie in another town.
function meantBy(text, offered) {
  const found = matches(text, offered).filter(({ fit }) => fit >= HAS_WORDS);
  if (found[0]?.major) return [found[0]];
  const isNamedFor = ({ name }) => name.startsWith(`${plain(text)} `) && name.includes("international");
  const namesakes = found.filter((place) => place.fit === found[0].fit || isNamedFor(place));
  const meant = namesakes.some(({ isOffered }) => isOffered) ? namesakes.filter(({ isOffered }) => isOffered) : namesakes;
  const isNew = ({ codes }, index) => !meant.slice(0, index).some(({ airports }) => codes.every((code) => airports.includes(code)));
  return meant.slice(0, MOST_NAMESAKES).filter(isNew);
}

// "Sydney, Japan, BKK SIN" as places. What is not known goes on as a code, and the service warns of it.
export function understand(text, offered) {
  const asCode = (code) => ({ codes: [code], title: placeOf(code)?.title ?? "not known" });
  return text.split(",").map((part) => part.trim()).filter(Boolean).flatMap((part) => {
    const [words, found] = [part.split(/\s+/), meantBy(part, offered)];
    // Goa is a name, though GOA is a code.
    const isName = found[0]?.fit === EXACT && (part in ALSO_CALLED || words.length > 1 || /^\p{Lu}\p{Ll}/u.test(part));
    if (!isName && words.every(placeOf)) return words.map((word) => asCode(word.toUpperCase()));
    if (found.length) return found;
    return /^[A-Z\s]+$/.test(part) ? words.map(asCode) : asCode(part);
  });
}

// Whole texts for the field, with its last place completed.
export function suggestions(text, offered) {
  const [, before = "", last] = /^(.*,\s*)?(.*)$/.exec(text);
  const found = last.length < 2 ? [] : matches(last, offered).slice(0, MOST_SUGGESTIONS);
  return [...new Set(found.map(({ title }) => before + title.replaceAll(",", "")))];
}

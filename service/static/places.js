// Places by name. The service takes codes, so the page looks up what is typed, and each airport's time zone.

import { ALSO_CALLED, CONTINENTS, STATES } from "./place-names.js";
import { call } from "./service.js";

const MOST_SUGGESTIONS = 8;
const MOST_NAMESAKES = 12;
const ANYWHERE = /^(any|anywhere|everywhere|any place|anyplace)$/;
// How well a name fits what was typed.
const [STARTS, HAS_WORDS, EXACT] = [1, 2, 3];

const countries = new Intl.DisplayNames("en", { type: "region" });
const byCode = new Map();
// Regions (continents and countries), cities and airports. `codes` stand for one in a query.
// A `major` one hides its namesakes.
const named = [];

const plain = (text) => text.normalize("NFD").replace(/[\p{M}'’.]/gu, "").toLowerCase().replace(/[^\p{L}\d]+/gu, " ").trim();

export const placeOf = (code) => byCode.get(String(code).trim().toUpperCase());

// What the service takes a code to mean.
export const titleOf = (code) => placeOf(code)?.title ?? "no known place";

function add(name, title, codes, { airports = codes, major = false } = {}) {
  named.push({ name: plain(name), spelt: plain(title), title, codes, airports, major });
}

function addRegion(code, name, title = name) {
  byCode.set(code.toUpperCase(), { title, isRegion: true });
  add(name, name, [code], { major: true });
}

export async function loadPlaces(task) {
  if (byCode.size) return;
  const { answer } = await call("static/places.json", undefined, task);
  for (const name of CONTINENTS) addRegion(name, name, "the continent");
  const cities = new Map();
  for (const [code, airport, city, country, zone, state, regions] of answer) {
    for (const region of regions) if (!placeOf(region)) addRegion(region, countries.of(region));
    const title = `${city || airport} (${titleOf(country)})`;
    byCode.set(code, { code, airport, city, title, zone, state, regions });
    cities.set(title, [...(cities.get(title) ?? []), byCode.get(code)]);
  }
  byCode.set("UK", placeOf("GB"));
  for (const [title, places] of cities) {
    // A city of several airports has a code of its own, and no airport's name.
    const whole = places.find(({ airport }) => !airport);
    const airports = places.map(({ code }) => code);
    add(places[0].city, title, whole ? [whole.code] : airports, { airports, major: Boolean(whole) });
  }
  for (const [code, airport] of answer) if (airport) add(airport, `${airport} (${code})`, [code]);
  for (const [name, code] of Object.entries(ALSO_CALLED)) add(name, name, [code], { major: true });
}

function fitOf({ name, spelt }, words) {
  if (name === words || spelt === words) return EXACT;
  if (` ${name} `.includes(` ${words} `)) return HAS_WORDS;
  return spelt.startsWith(words) ? STARTS : 0;
}

// Best first, each with how well it fits and whether an offer uses it.
function matches(text, offered) {
  const words = plain(text);
  const found = named.flatMap((place) => {
    const fit = words && fitOf(place, words);
    return fit ? { ...place, fit, isOffered: place.airports.some((code) => offered.has(code)) } : [];
  });
  return found.sort((first, second) => second.fit - first.fit || second.major - first.major || second.isOffered - first.isOffered);
}

const namesakesOf = (text, offered) => matches(text, offered).filter(({ fit }) => fit >= HAS_WORDS);

// Nothing says which Dublin is the large one. Unless the offers tell, all are meant, and no flight is left out.
// An airport named for a city counts too, since it may lie in another town.
function meantAmong(found, text) {
  if (found[0]?.major) return found[0].codes;
  const isNamedFor = ({ name }) => name.startsWith(`${plain(text)} `) && name.includes("international");
  const namesakes = found.filter((place) => place.fit === found[0].fit || isNamedFor(place));
  const meant = namesakes.some(({ isOffered }) => isOffered) ? namesakes.filter(({ isOffered }) => isOffered) : namesakes;
  return meant.slice(0, MOST_NAMESAKES).flatMap(({ codes }) => codes);
}

// Goa and usa are names, though GOA and USA are airports' codes too.
function isCodes(text, [best]) {
  const words = text.split(/\s+/);
  if (!words.every(placeOf) || text in ALSO_CALLED) return false;
  if (best?.fit !== EXACT || text === text.toUpperCase()) return true;
  return !best.major && words.length === 1 && text === text.toLowerCase();
}

// What is not known goes on as it was typed, and the service warns of it. So does a word in quotes.
function codesOfPart(text, offered) {
  const [, quoted] = /^["“](.+)["”]$/.exec(text) ?? [];
  if (quoted) return [quoted];
  const found = namesakesOf(text, offered);
  const [best] = found;
  if (best?.fit === EXACT && placeOf(best.codes[0]).isRegion) return best.codes;
  if (isCodes(text, found)) return text.toUpperCase().split(/\s+/);
  if (found.length) return meantAmong(found, text);
  return /^[A-Z\s]+$/.test(text) ? text.split(/\s+/) : [text];
}

// The codes of "Tokyo" in "Tokyo, Japan", or of "Paris" in "Paris, Texas". None if no such place lies in `outer`.
function codesWithin(text, outer, offered) {
  const alias = Object.keys(ALSO_CALLED).find((name) => plain(name) === plain(`${text} ${outer}`));
  if (alias) return [ALSO_CALLED[alias]];
  const found = namesakesOf(text, offered);
  const usual = meantAmong(found, text);
  if (!found.length || isCodes(text, found) || placeOf(usual[0]).isRegion) return [];
  const [outerCode] = codesOfPart(outer, offered);
  const outerName = plain(STATES[outer.toUpperCase()] ?? outer);
  const liesWithin = (code) => {
    const { regions = [], state = "", city = "" } = placeOf(code);
    return regions.includes(outerCode.toUpperCase()) || plain(state) === outerName || plain(city) === outerName;
  };
  // "Rome, New York" lists two large cities, though that state has a Rome too.
  const [outerPlace] = namesakesOf(outer, offered);
  const isOuterALargeCity = outerPlace?.major && outerPlace.fit === EXACT && !placeOf(outerCode).isRegion;
  if (isOuterALargeCity && found[0].major) return usual.filter(liesWithin);
  const narrowed = found.map((place) => ({ ...place, codes: place.codes.filter(liesWithin) }));
  return meantAmong(narrowed.filter(({ codes }) => codes.length), text);
}

// "Sydney, Japan, BKK SIN" as codes. An empty list means anywhere.
export function codesFor(text, offered) {
  const parts = text.split(/[,;]/).map((part) => part.trim().replace(/^anywhere in /i, "")).filter(Boolean);
  // ANY is an airport.
  if (parts.some((part) => part !== "ANY" && ANYWHERE.test(plain(part)))) return [];
  const codes = [];
  while (parts.length) {
    const part = parts.shift();
    // The parts that follow may say where it is, as in "Portland, Oregon, USA".
    let narrowed;
    while (parts.length) {
      const within = codesWithin(part, parts[0], offered).filter((code) => narrowed?.includes(code) ?? true);
      if (!within.length) break;
      narrowed = within;
      parts.shift();
    }
    codes.push(...(narrowed ?? codesOfPart(part, offered)));
  }
  return [...new Set(codes)];
}

// Whole texts for the field, with its last place completed.
export function suggestions(text, offered) {
  const [, before = "", last] = /^(.*,\s*)?(.*)$/.exec(text);
  const found = last.length < 2 ? [] : matches(last, offered).slice(0, MOST_SUGGESTIONS);
  return [...new Set(found.map(({ title }) => before + title.replaceAll(",", "")))];
}

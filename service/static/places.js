// Places by name. The service takes codes, so the page looks up what is typed, and each airport's time zone.

import { call } from "./service.js";

const MOST_SUGGESTIONS = 8;
const regions = new Intl.DisplayNames("en", { type: "region" });
const byCode = new Map();
// Countries, cities and airports, each with the codes that stand for it.
const named = [];

const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[^\p{L}\d]+/gu, " ").trim();

export const placeOf = (code) => byCode.get(String(code).trim().toUpperCase());

export async function loadPlaces(task) {
  if (byCode.size) return;
  const { answer } = await call("static/places.json", undefined, task);
  const [cities, countries] = [new Map(), new Set()];
  const add = (name, title, codes, members, weight) => named.push({ name: plain(name), spelt: plain(title), title, codes, members, weight });
  for (const [code, airport, city, country, zone] of answer) {
    const title = `${city || airport} (${regions.of(country)})`;
    const place = { code, airport, city, title, zone };
    byCode.set(code, place);
    countries.add(country);
    cities.set(title, [...(cities.get(title) ?? []), place]);
    if (airport) add(airport, `${airport} (${code})`, [code], [code], 0);
  }
  for (const [title, places] of cities) {
    // A city of several airports has a code of its own, and no airport's name.
    const [members, whole] = [places.map(({ code }) => code), places.find(({ airport }) => !airport)];
    const international = places.filter(({ airport }) => /International|Intl/.test(airport));
    add(places[0].city, title, whole ? [whole.code] : members, members, whole ? 100 : 10 * international.length + members.length);
  }
  for (const country of [...countries, "UK"]) {
    byCode.set(country, { title: regions.of(country) });
    if (countries.has(country)) add(regions.of(country), regions.of(country), [country], [], 1000);
  }
}

// Best first. Of namesakes, one that an offer uses wins, and then the larger.
function matches(text, offered) {
  const words = plain(text);
  const fit = ({ name, spelt }) => (name === words || spelt === words ? 3 : ` ${name} `.includes(` ${words} `) ? 2 : Number(spelt.startsWith(words)));
  const found = named.filter((place) => words && fit(place)).map((place) => ({ ...place, fit: fit(place) }));
  const isOffered = ({ members }) => members.some((code) => offered.has(code));
  return found.sort((first, second) => second.fit - first.fit || isOffered(second) - isOffered(first) || second.weight - first.weight);
}

// "Sydney, Japan, BKK SIN" as places. What is not known goes on as a code, and the service warns of it.
export function understand(text, offered) {
  const asCode = (code) => ({ codes: [code], title: placeOf(code)?.title ?? "not known" });
  return text.split(",").map((part) => part.trim()).filter(Boolean).flatMap((part) => {
    const [words, [best]] = [part.split(/\s+/), matches(part, offered)];
    // Goa and San Jose are names, though GOA and SAN are codes.
    const isName = best?.fit === 3 && (words.length > 1 ? part !== part.toUpperCase() : /^\p{Lu}\p{Ll}/u.test(part));
    if (!isName && words.every(placeOf)) return words.map((word) => asCode(word.toUpperCase()));
    if (best?.fit >= 2) return best;
    return /^[A-Z\s]+$/.test(part) ? words.map(asCode) : asCode(part);
  });
}

// Whole texts for the field, with its last place completed.
export function suggestions(text, offered) {
  const [, before, last] = /^(.*,\s*)?(.*)$/.exec(text);
  const titles = last.length < 2 ? [] : matches(last, offered).slice(0, MOST_SUGGESTIONS).map(({ title }) => title.replaceAll(",", ""));
  return [...new Set(titles)].map((title) => (before ?? "") + title);
}

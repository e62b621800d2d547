// The times of a leg, read as the service reads them: on the airport's own clock, to which an offset is converted.

import { placeOf } from "./places.js";

const MINUTE_MS = 60000;
const DAY_MS = 86400000;
const TIME = /^(\d{4})-?(\d\d)-?(\d\d)(?:.(\d\d):?(\d\d)?[\d:.,]*\s*(?:(Z)|([+-])(\d\d):?(\d\d)?[\d:.]*)?)?$/i;
const OFFSET = /([+-])(\d\d):(\d\d)/;

const days = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric", month: "short", timeZone: "UTC" });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "short", timeZone: "UTC" });
// Making a format takes far longer than using it.
const zoneFormats = new Map();

const offsetMs = (sign, hours = 0, minutes = 0) => (sign === "-" ? -1 : 1) * (60 * hours + Number(minutes)) * MINUTE_MS;

// NaN for a zone that is unknown, or newer than the browser.
function zoneOffsetMs(timeZone, utc) {
  if (!timeZone) return NaN;
  try {
    if (!zoneFormats.has(timeZone)) zoneFormats.set(timeZone, new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }));
  } catch {
    return NaN;
  }
  return offsetMs(...(OFFSET.exec(zoneFormats.get(timeZone).format(utc)) ?? []).slice(1));
}

// `local` is the airport's clock and `utc` the moment, both in milliseconds. What is not known is NaN.
export function readTime(text, airport) {
  const [, year, month, day, hour, minute, zulu, ...offset] = TIME.exec(text?.trim()) ?? [];
  const written = Date.UTC(year, month - 1, day, hour ?? 0, minute ?? 0);
  if (!hour) return { text, local: written, utc: NaN, hasHour: false };
  const zone = placeOf(airport)?.zone;
  if (zulu || offset[0]) {
    const utc = written - offsetMs(...offset);
    const local = utc + zoneOffsetMs(zone, utc);
    return { text, local: Number.isNaN(local) ? written : local, utc, hasHour: true };
  }
  // The offset depends on the moment, so the first guess at that is corrected once.
  const guess = written - zoneOffsetMs(zone, written);
  const utc = Number.isNaN(guess) ? NaN : written - zoneOffsetMs(zone, guess);
  return { text, local: written, utc, hasHour: true };
}

export const daysBetween = (first, last) => Math.floor(last.local / DAY_MS) - Math.floor(first.local / DAY_MS);

export const minutesBetween = (first, last) => (last.utc - first.utc) / MINUTE_MS;

// A time that the page cannot read, such as a week date, is shown as it was written.
export function spellTime({ text, local, hasHour }, { withDay = true } = {}) {
  if (Number.isNaN(local)) return text;
  return [(withDay || !hasHour) && days.format(local).replace(",", ""), hasHour && clock.format(local)].filter(Boolean).join(" ");
}

export function spellMinutes(minutes) {
  const whole = Math.round(minutes);
  return `${Math.floor(whole / 60)} h ${String(whole % 60).padStart(2, "0")}`;
}

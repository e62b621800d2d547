// The text of the request to rank. It is the one truth: the form and the rows' buttons edit it.

import { byId } from "./dom.js";
import { InputError } from "./errors.js";
import { parseJson, spellJson } from "./json.js";

const STORED = "skydew-request";
const STORED_ASIDE = "skydew-requests-set-aside";

export const requestField = byId("request");

// Storage lasts as long as the browser's tab. It may be full or forbidden, and the page works without it.
function stored(name) {
  try {
    return sessionStorage.getItem(name);
  } catch {
    return null;
  }
}

function store(name, text) {
  try {
    // Or a text that does not fit would leave an older one.
    sessionStorage.removeItem(name);
    sessionStorage.setItem(name, text);
  } catch {}
}

// The requests that "Start again" replaced, the latest last.
const setAside = JSON.parse(stored(STORED_ASIDE) ?? "[]");

function remember() {
  store(STORED, requestField.value);
  store(STORED_ASIDE, JSON.stringify(setAside));
  byId("bring-back").hidden = !setAside.length;
}

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export function readRequest() {
  const text = requestField.value;
  if (!text.trim()) throw new InputError("The request is empty. Paste one, or start again from made-up offers.", requestField);
  let request;
  try {
    request = parseJson(text.trimStart());
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new InputError(`The request is not valid JSON. ${whereBroken(error, text)}`, requestField);
  }
  if (!isObject(request)) throw new InputError('The request must be an object, as in {"candidates": [...]}.', requestField);
  return request;
}

// Browsers word a syntax error each in their own way, and not every one says where it is.
function whereBroken({ message }, text) {
  if (/end of (JSON|data)|Unterminated/i.test(message)) return "It ends too soon: was all of it pasted?";
  const [, line, column] = /line (\d+) column (\d+)/.exec(message) ?? [];
  const blankLines = /^\s*/.exec(text)[0].split("\n").length - 1;
  const [, excerpt] = /, (?:\.\.\.)?"(.*)"(?:\.\.\.)? is not valid JSON/s.exec(message) ?? [];
  const where = line ? ` at line ${Number(line) + blankLines}, column ${column}` : excerpt ? ` near “${excerpt}”` : "";
  return `Check the commas, brackets and double quotes${where}.`;
}

// A line for each part, and for each offer.
export function spellRequest(request) {
  const spellPart = (name, value) =>
    name === "candidates" && Array.isArray(value) ? `[\n  ${value.map((offer) => spellJson(offer)).join(",\n  ")}\n ]` : spellJson(value);
  const parts = Object.entries(request).filter(([, value]) => value !== undefined);
  // The offers go last, or they would bury the rest.
  parts.sort(([first], [second]) => (first === "candidates") - (second === "candidates"));
  return `{\n${parts.map(([name, value]) => ` ${spellJson(name)}: ${spellPart(name, value)}`).join(",\n")}\n}`;
}

export function writeRequest(request) {
  requestField.value = spellRequest(request);
  remember();
}

// Write `example`, and set aside what the user had.
export function startAgain(example) {
  const own = requestField.value;
  if (own.trim() && own !== spellRequest(example)) setAside.push(own);
  writeRequest(example);
}

// Take back the latest request that was set aside. The present one takes its turn, unless it is just `example`.
export function bringBack(example) {
  const own = requestField.value;
  requestField.value = setAside.pop() ?? own;
  if (own.trim() && own !== spellRequest(example)) setAside.unshift(own);
  remember();
}

// `path` is as in "query.max_price".
export const valueAt = (request, path) => path.split(".").reduce((holder, name) => holder?.[name], request);

const isEmpty = (value) => value === undefined || (typeof value === "object" && value !== null && Object.values(value).every((each) => each === undefined));

// The request with one value changed. What that leaves empty is taken out, and the rest stays as it was written.
export function withValue(request, path, value) {
  const [name, ...rest] = path.split(".");
  const inner = rest.length ? withValue(isObject(request[name]) ? request[name] : {}, rest.join("."), value) : value;
  return { ...request, [name]: isEmpty(inner) ? undefined : inner };
}

requestField.value = stored(STORED) ?? "";
requestField.addEventListener("input", remember);
remember();

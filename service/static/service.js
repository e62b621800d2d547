// Requests to the service, and the same requests as curl commands.

import { byId } from "./dom.js";

const PATIENT_MS = 600000;
const RETRIES = 3;
const BUSY = [429, 502, 503, 504];

// A failure that the same request may not meet again.
export class Outage extends Error {}

const key = () => byId("key").value.trim();

export function address(route, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return query.size ? `${route}?${String(query).replaceAll("%2C", ",")}` : route;
}

// Unlike fetch, XMLHttpRequest tells how much has been uploaded.
function exchange(path, body, signal, report) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = Object.assign(new XMLHttpRequest(), { responseType: "blob" });
    const abort = () => request.abort();
    request.open(body === undefined ? "GET" : "POST", path);
    request.setRequestHeader("X-Deadline-Ms", PATIENT_MS);
    // A header holds bytes, and the service compares those of UTF-8.
    const keyBytes = String.fromCharCode(...new TextEncoder().encode(key()));
    if (keyBytes) request.setRequestHeader("Authorization", `Bearer ${keyBytes}`);
    request.upload.onprogress = ({ loaded, total }) => report("Uploading", loaded / total);
    request.upload.onload = () => report("Working");
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Outage("The service could not be reached."));
    request.onabort = () => reject(signal?.reason);
    request.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    request.send(body);
  });
}

async function failure({ status, response }) {
  if (status === 401) {
    byId("key-field").hidden = false;
    byId("key").ariaInvalid = Boolean(key());
    return new Error(key() ? "That API key is wrong: check it above." : "This service needs its API key: enter it above.");
  }
  const detail = await response.text().then((text) => JSON.parse(text).detail).catch(() => undefined);
  return new (status >= 500 || BUSY.includes(status) ? Outage : Error)(detail ?? `The service answered with status ${status}.`);
}

// Aborting closes the connection, which stops the work. `report` takes a stage, and its share done if that is known.
export async function send(path, body, { signal, report = () => {} } = {}) {
  for (let attempt = 0; ; attempt++) {
    const reply = await exchange(path, body, signal, report);
    if (reply.status === 200) {
      return { blob: reply.response, ms: Number(/total;dur=([\d.]+)/.exec(reply.getResponseHeader("Server-Timing"))?.[1]) };
    }
    if (!BUSY.includes(reply.status) || attempt === RETRIES) throw await failure(reply);
    report("The service is busy; trying again");
    const seconds = Number(reply.getResponseHeader("Retry-After") ?? 1) * (attempt + 1);
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}

export async function call(path, body, task) {
  const { blob, ms } = await send(path, body, task);
  const answer = JSON.parse(await blob.text());
  task.signal.throwIfAborted();
  return { answer, ms };
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// The key is left to the shell, so that the command can be shared.
export function curl(path, fileName) {
  const authorization = key() ? ['-H "Authorization: Bearer $SKYDEW_API_KEY"'] : [];
  const target = quoted(new URL(path, location).href);
  return ["curl", ...authorization, `-H 'X-Deadline-Ms: ${PATIENT_MS}'`, `--data-binary ${quoted(`@${fileName}`)}`, target].join(" ");
}

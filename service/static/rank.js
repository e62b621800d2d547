// The tab that ranks flights. The request's text is the one truth, and the form edits it.

import { byId, debounced } from "./dom.js";
import { flightRows } from "./flights.js";
import { asJson, download, Panel } from "./panel.js";
import { loadPlaces } from "./places.js";
import { fillForm, withField } from "./search.js";
import { address, call, curl } from "./service.js";

const REFERENCE_OFFERS = 500;
const TYPING_MS = 200;
const REQUEST_FILE = "request.json";
const STORED = "skydew-request";

const panel = new Panel(byId("rank"), "ranker");
const text = byId("request");
// The form's fields that the text does not have yet.
const edited = new Set();
let isFormStale = true;

const spell = (request) => JSON.stringify(request, null, 1);

// It lasts as long as the browser's tab. Storage may be full or forbidden, and the page works without it.
function withStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return undefined;
  }
}

text.value = withStorage((storage) => storage.getItem(STORED)) ?? "";
let wantsExample = !text.value;

function remember() {
  withStorage((storage) => {
    storage.removeItem(STORED);
    storage.setItem(STORED, text.value);
  });
}

function readRequest() {
  try {
    return JSON.parse(text.value) ?? {};
  } catch (error) {
    throw new Error(`The request is not valid JSON: ${error.message}`);
  }
}

function applyEdits() {
  if (isFormStale) fillForm(readRequest());
  else if (edited.size) text.value = spell([...edited].reduce((request, name) => withField(request, name), readRequest()));
  isFormStale = false;
  edited.clear();
  remember();
}

async function headline(path, request, ranking, task) {
  const count = request.candidates.length;
  // Offers that meet the search come first, so past a cut that shows only those there may be more.
  const isCut = ranking.length < count;
  const whole = isCut && !ranking.at(-1).unmet.length && spell({ ...request, top_k: undefined, explain: undefined });
  const counted = whole ? (await call(path, whole, task)).answer.ranking : ranking;
  const meeting = counted.filter(({ unmet }) => !unmet.length).length;
  return `${meeting} of ${count} offers meet the search${isCut ? `; showing the best ${ranking.length}` : ""}`;
}

async function rankOffers(task) {
  await Promise.all([panel.loadModels(task), loadPlaces(task)]);
  if (wantsExample) {
    text.value = spell({ explain: true, ...(await call("static/sample-search.json", undefined, task)).answer });
    [wantsExample, isFormStale] = [false, true];
  }
  applyEdits();
  const [path, body, request] = [address("rank", { model: panel.modelParameter }), text.value, readRequest()];
  const { answer, ms } = await call(path, body, task);
  byId("rank-summary").textContent = await headline(path, request, answer.ranking, task);
  byId("flights").replaceChildren(...flightRows(answer.ranking, request));
  panel.showTiming(answer.model, ms, request.candidates.length / REFERENCE_OFFERS);
  panel.showWarnings(answer.warnings);
  panel.showTakeaway(curl(path, REQUEST_FILE));
  byId("download-ranking").onclick = () => download("ranking.json", asJson(answer));
  byId("download-request").onclick = () => download(REQUEST_FILE, new Blob([body], { type: "application/json" }));
}

export const rank = () => panel.run((task) => rankOffers(task).catch((error) => {
  if (!task.signal.aborted) {
    for (const id of ["flights", "rank-summary"]) byId(id).replaceChildren();
    panel.clear();
  }
  throw error;
}));

const rankSoon = debounced(rank, TYPING_MS);

text.addEventListener("input", () => {
  [wantsExample, isFormStale] = [false, true];
  remember();
  rankSoon();
});
byId("search").addEventListener("input", ({ target }) => {
  edited.add(target.name);
  rankSoon();
});
byId("ranker").addEventListener("change", rank);
byId("example").addEventListener("click", () => {
  wantsExample = true;
  rank();
});

// The tab that ranks flights.

import { clickEnded } from "./clicks.js";
import { byId, pause } from "./dom.js";
import { reworded } from "./errors.js";
import { flightRows } from "./flights.js";
import { spellJson } from "./json.js";
import { asJson, download, Panel } from "./panel.js";
import { loadPlaces } from "./places.js";
import { bringBack, readRequest, requestField, startAgain, writeRequest } from "./request.js";
import { withRuleToggled } from "./rules.js";
import { fillForm, searchInputs, showPlaces, suggestPlaces, withField } from "./search.js";
import { address, call, curlPost } from "./service.js";

const REFERENCE_OFFERS = 500;
const TYPING_MS = 200;
const REQUEST_FILE = "request.json";
// A longer request is too much to paste into a terminal.
const LONGEST_INLINE = 50000;

const panel = new Panel(byId("rank"), "ranker");
// The form's fields, and the rows' buttons, whose changes the text does not have yet.
const editedFields = new Set();
const pressedRules = [];
// What is to replace the text once the example has come: `startAgain` or `bringBack`.
let replaceText = requestField.value ? undefined : startAgain;
let isFormStale = true;
// The last request's text, and its answer.
let ranked;

// Edits wait here while the text is missing or broken, and go into it before it fills the form.
function editedRequest() {
  let request = readRequest();
  for (const input of editedFields) {
    suggestPlaces(input, request);
    request = withField(request, input);
  }
  request = pressedRules.reduce(withRuleToggled, request);
  if (editedFields.size || pressedRules.length) writeRequest(request);
  if (isFormStale) fillForm(request);
  editedFields.clear();
  pressedRules.length = 0;
  isFormStale = false;
  return request;
}

async function headline(path, request, ranking, task) {
  const count = request.candidates.length;
  const isCut = ranking.length < count;
  // Those past the cut are counted by a request of their own, which is no search to learn from.
  const whole = () => spellJson({ ...request, top_k: undefined, explain: undefined, journal: false });
  const counted = isCut ? (await call(path, whole(), task)).answer.ranking : ranking;
  const meeting = counted.filter(({ unmet }) => !unmet.length).length;
  return `${meeting} of ${count} offers meet the search${isCut ? `; showing the best ${ranking.length}` : ""}`;
}

function showRows(ranking, request) {
  const focused = byId("flights").querySelector("button:focus");
  byId("flights").replaceChildren(...flightRows(ranking, request));
  byId("chance-meaning").hidden = !ranking.length;
  // The focus follows an offer that its button has moved.
  const isFocused = ({ name, value }) => name === focused.name && value === focused.value;
  if (focused) [...byId("flights").querySelectorAll("button")].find(isFocused)?.focus();
}

function showCommand(path, body) {
  if (body.length <= LONGEST_INLINE) panel.showTakeaway(`${curlPost(path, "-")} <<'REQUEST'\n${body}\nREQUEST`);
  else panel.showTakeaway(curlPost(path, REQUEST_FILE), `Download the request first, and run it in the folder that holds ${REQUEST_FILE}.`);
}

async function rankOffers(task) {
  // These need no API key, so the form works before one is given.
  await loadPlaces(task);
  if (replaceText) {
    const { answer: example } = await call("static/sample-search.json", undefined, task);
    replaceText({ explain: true, ...example });
    replaceText = undefined;
    isFormStale = true;
  }
  const request = editedRequest();
  const body = requestField.value;
  showPlaces(request);
  await panel.loadModels(task);
  const path = address("rank", { model: panel.modelParameter });
  const { answer, ms } = await call(path, body, task).catch((error) => Promise.reject(reworded(error, searchInputs, requestField)));
  const summary = await headline(path, request, answer.ranking, task);
  await clickEnded();
  task.signal.throwIfAborted();
  ranked = { body, answer };
  byId("rank-summary").textContent = summary;
  showRows(answer.ranking, request);
  showCommand(path, body);
  panel.showTiming(answer.model, ms, request.candidates.length / REFERENCE_OFFERS);
  panel.showWarnings(answer.warnings);
}

function forgetAnswer() {
  byId("rank-summary").textContent = "Nothing is ranked";
  showRows([], { candidates: [] });
  panel.clear();
}

export const rank = () => panel.run(rankOffers, forgetAnswer);

const rankAfterTyping = () => panel.run((task) => pause(TYPING_MS, task.signal).then(() => rankOffers(task)), forgetAnswer);

function rankReplaced(replace) {
  replaceText = replace;
  editedFields.clear();
  pressedRules.length = 0;
  rank();
}

requestField.addEventListener("input", () => {
  replaceText = undefined;
  isFormStale = true;
  rankAfterTyping();
});
byId("search").addEventListener("input", ({ target }) => {
  editedFields.add(target);
  rankAfterTyping();
});
byId("flights").addEventListener("click", ({ target }) => {
  if (!target.matches(".rules button")) return;
  pressedRules.push(target);
  rank();
});
byId("ranker").addEventListener("change", rank);
byId("example").addEventListener("click", () => rankReplaced(startAgain));
byId("bring-back").addEventListener("click", () => rankReplaced(bringBack));
panel.onTakeaway(byId("download-ranking"), () => download("ranking.json", asJson(ranked.answer)));
panel.onTakeaway(byId("download-request"), () => download(REQUEST_FILE, new Blob([ranked.body], { type: "application/json" })));

// The tab that detects objects.

import { Backdrop } from "./backdrop.js";
import { button, byId, element } from "./dom.js";
import { colour, drawMarks } from "./marks.js";
import { asJson, download, Panel } from "./panel.js";
import { address, call, curl, send } from "./service.js";
import { Viewer } from "./viewer.js";

const REFERENCE_PIXELS = 512 ** 2;
// As warnings spell what they assumed or advise.
const ADVISED = /\b(bands|value_range|scale)=([-+\d.,e]*\d)/g;

const panel = new Panel(byId("detect"), "detector");
const viewer = new Viewer(redraw);
const backdrop = new Backdrop(viewer);
const [modelForm, imageForm, threshold] = ["model-options", "image-options", "threshold"].map(byId);
const switchedOff = new Set();
let file, thresholdOf, sharpeningError;
// The last answer, and the parameters that gave it.
let found;

const colourOf = (label) => colour(panel.model.classes.indexOf(label));
const aboveThreshold = () => (found?.answer.results[0].detections ?? []).filter(({ score }) => score >= threshold.value);
const shown = () => aboveThreshold().filter(({ label }) => !switchedOff.has(label));
const advised = ({ message }) => [...message.matchAll(ADVISED)].map(([, name, value]) => [name, value]);
const stem = () => file.name.replace(/\.[^.]*$/, "");

// The request that gives just what is shown.
function shownPath(format) {
  const classes = switchedOff.size ? panel.model.classes.filter((label) => !switchedOff.has(label)).join() : "";
  return address("detect", { ...found.parameters, score_threshold: threshold.value, classes, format });
}

// Each move tries again, and so may end an outage.
async function sharpen() {
  try {
    if (await backdrop.sharpen()) sharpeningError?.remove();
  } catch (error) {
    sharpeningError = panel.showError(error, sharpen);
  }
}

function redraw() {
  drawMarks(shown(), colourOf, viewer);
  if (found) panel.showTakeaway(curl(shownPath(), file.name));
  // It would cancel the picture's request; and no list of classes asks for none.
  byId("download-geojson").disabled = found?.awaitsPicture || switchedOff.size === panel.model?.classes.length;
  sharpen();
}

function classSwitch([label, count]) {
  const onchange = ({ target }) => {
    switchedOff[target.checked ? "delete" : "add"](label);
    redraw();
  };
  const swatch = element("i", {});
  swatch.style.background = colourOf(label);
  const box = element("input", { type: "checkbox", checked: !switchedOff.has(label), onchange });
  return element("li", {}, element("label", {}, box, swatch, label, element("b", {}, count)));
}

function refresh() {
  byId("threshold-value").textContent = Number(threshold.value).toFixed(2);
  const counts = new Map([...switchedOff].map((label) => [label, 0]));
  for (const { label } of aboveThreshold()) counts.set(label, (counts.get(label) ?? 0) + 1);
  byId("classes").replaceChildren(...[...counts].sort().map(classSwitch));
  if (found && !aboveThreshold().length) byId("classes").append(element("li", {}, "Nothing found at this threshold."));
  redraw();
}

// A threshold belongs to one student, and classes to one model.
function followModel() {
  const [{ model }, { size }] = [panel, modelForm.elements];
  size.querySelector("[value=light]").disabled = !model.light;
  if (!model.light && size.value === "light") size.value = "";
  const student = size.value === "light" ? model.light : model;
  if (student !== thresholdOf) threshold.value = student.score_threshold;
  thresholdOf = student;
  for (const label of switchedOff) if (!model.classes.includes(label)) switchedOff.delete(label);
}

function adviceButtons(warning) {
  return advised(warning).map(([name, value]) => button(`Set ${name}`, () => {
    const input = imageForm.elements[name];
    input.value = value;
    input.closest("details")?.setAttribute("open", "");
    detect();
  }));
}

function readOptions() {
  const entries = [modelForm, imageForm].flatMap((form) => [...new FormData(form)]);
  return { model: panel.modelParameter, ...Object.fromEntries(entries.map(([name, value]) => [name, value.trim()])) };
}

async function findObjects(task) {
  found = undefined;
  panel.clear();
  refresh();
  await panel.loadModels(task);
  followModel();
  refresh();
  if (!file) return;
  const parameters = readOptions();
  const { answer, ms } = await call(address("detect", { ...parameters, score_threshold: threshold.min }), file, task);
  const [{ width, height, warnings }] = answer.results;
  const current = (found = { answer, parameters, awaitsPicture: true });
  if (!viewer.width) viewer.open(width, height);
  const area = (parameters.scale || "1").split(",").reduce((sum, scale) => sum + scale ** 2, 0);
  panel.showTiming(answer.model, ms, (width * height * Math.max(1, area)) / REFERENCE_PIXELS);
  panel.showWarnings(warnings, adviceButtons);
  refresh();
  // Given the stretch that it chose, the service need not read the whole image again for each window.
  const { model, bands, value_range } = { ...parameters, ...Object.fromEntries(warnings.flatMap(advised)) };
  try {
    await backdrop.open(file, { model, bands, value_range }, task);
  } finally {
    current.awaitsPicture = false;
    redraw();
  }
}

export const detect = () => panel.run(findObjects);

function choose(chosen) {
  // These described the image before.
  if (file) imageForm.reset();
  file = chosen;
  byId("image-name").textContent = file.name;
  backdrop.clear();
  viewer.open(0, 0);
}

threshold.addEventListener("input", refresh);
for (const form of [modelForm, imageForm]) {
  form.addEventListener("change", detect);
  form.addEventListener("submit", (event) => event.preventDefault());
}
byId("file").addEventListener("change", ({ target }) => {
  if (!target.files.length) return;
  choose(target.files[0]);
  // Or choosing the same file again would be no change.
  target.value = "";
  detect();
});
byId("sample").addEventListener("click", () => panel.run(async (task) => {
  choose(new File([(await send("static/sample-tile.jpg", undefined, task)).blob], "sample-tile.jpg"));
  await findObjects(task);
}));
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  byId("detect-tab").click();
  choose(event.dataTransfer.files[0]);
  detect();
});
byId("download-json").addEventListener("click", () => {
  const results = [{ ...found.answer.results[0], detections: shown() }];
  download(`${stem()}.json`, asJson({ ...found.answer, results }));
});
// Only the service can place the boxes on the map, so it runs again.
byId("download-geojson").addEventListener("click", () => panel.run(async (task) => {
  try {
    download(`${stem()}.geojson`, (await send(shownPath("geojson"), file, task)).blob);
  } catch (error) {
    byId("placing").open ||= error.message.includes("bounds");
    throw error;
  }
}));

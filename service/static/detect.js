import { byId, call, element, send, showError, showTiming, showWarnings } from "./shared.js";

const panel = byId("detect");
const [backdrop, boxes] = byId("picture").children;
const threshold = byId("threshold");
const MOST_DRAWN = 5000;
let file, result, classes = [], latest = 0;

const colour = (label) => `hsl(${(Math.max(0, classes.indexOf(label)) * 137.5 + 50) % 360} 95% 58%)`;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function draw() {
  byId("threshold-value").value = Number(threshold.value).toFixed(2);
  const shown = (result?.detections ?? []).filter(({ score }) => score >= threshold.value);
  const letter = Math.max(result?.width, result?.height) / 55;
  boxes.replaceChildren(...shown.map(({ label, score, box: [x, y, right, bottom] }) => {
    const caption = `${label} ${score.toFixed(2)}`;
    const box = shape("rect", { x, y, width: right - x, height: bottom - y, stroke: colour(label) });
    const text = shape("text", { x, y: Math.max(letter, y - letter / 3), "font-size": letter, fill: colour(label) });
    text.append(right - x > letter * caption.length / 2 ? caption : right - x > 1.5 * letter ? score.toFixed(2) : "");
    return shape("g", {}, shape("title", {}, caption), box, text);
  }));
  const counts = new Map();
  for (const { label } of shown) counts.set(label, (counts.get(label) ?? 0) + 1);
  byId("classes").replaceChildren(...[...counts].map(([label, count]) => {
    const swatch = element("i", "");
    swatch.style.background = colour(label);
    return element("li", "", swatch, label, element("b", "", count));
  }));
  if (result && !shown.length) byId("classes").append(element("li", "", "Nothing found at this threshold."));
}

// Browsers cannot show TIFF or JPEG 2000, so the service draws what the model saw.
async function showImage(request) {
  let picture = file;
  try {
    (await createImageBitmap(file)).close();
  } catch {
    picture = await (await send("playground/preview", file)).blob();
  }
  if (request === latest) backdrop.setAttribute("href", URL.createObjectURL(picture));
}

async function detect(chosen = file) {
  if (!chosen) return;
  const request = ++latest;
  [file, result] = [chosen, undefined];
  byId("image-name").textContent = file.name;
  URL.revokeObjectURL(backdrop.getAttribute("href"));
  backdrop.removeAttribute("href");
  draw();
  showWarnings(panel, []);
  panel.querySelector(".timing").replaceChildren("Working…");
  const scale = byId("scale").value || 1;
  const options = new URLSearchParams({ score_threshold: threshold.min, scale, max_detections: MOST_DRAWN });
  try {
    const { answer, ms } = await call(`detect?${options}`, file);
    if (request !== latest) return;
    [result] = answer.results;
    byId("picture").setAttribute("viewBox", `0 0 ${result.width} ${result.height}`);
    for (const side of ["width", "height"]) backdrop.setAttribute(side, result[side]);
    showTiming(panel, ms, (result.width * result.height * Math.max(1, scale) ** 2) / 512 ** 2);
    showWarnings(panel, result.warnings);
    draw();
    await showImage(request);
  } catch (error) {
    if (request === latest) showError(panel, error);
  }
}

export async function startDetect() {
  try {
    const { detector } = (await call("models")).answer;
    if (!detector) throw new Error("This service has no detector loaded.");
    [classes, threshold.value] = [detector.classes, detector.score_threshold];
    showWarnings(panel, []);
  } catch (error) {
    showError(panel, error);
  }
  draw();
  detect();
}

threshold.addEventListener("input", draw);
byId("scale").addEventListener("change", () => detect());
byId("file").addEventListener("change", ({ target }) => detect(target.files[0]));
byId("sample").addEventListener("click", async () => {
  detect(new File([await (await fetch("static/sample-tile.jpg")).blob()], "A drawn sample tile"));
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  if (!event.dataTransfer.files.length) return;
  byId("detect-tab").click();
  detect(event.dataTransfer.files[0]);
});

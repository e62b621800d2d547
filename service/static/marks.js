// The detections in view: outlines, and captions that keep their size on the screen.

import { byId, shape } from "./dom.js";

const MOST_OUTLINES = 5000;
const MOST_CAPTIONS = 200;
// A smaller box would be hidden by its neighbours' captions.
const CAPTIONED_PX = 12;
const FONT_PX = 12;
const LINE_PX = 15;
// Bright enough for any ground, and far apart.
const COLOURS = [
  "#ffe119", "#ff4d4d", "#38d9ff", "#f65cff", "#3ee05a", "#ff9a1f", "#ffffff", "#6f8cff", "#ffb8d2", "#aaffc3",
  "#1fb5a3", "#c99a6b", "#b6f21f", "#c3a6ff", "#ff5fa8", "#a3a31f", "#fff3a8", "#a6b3bf", "#00ffc8", "#b8e6ff",
];

const ruler = new OffscreenCanvas(1, 1).getContext("2d");
const font = `${FONT_PX}px system-ui, sans-serif`;
ruler.font = byId("captions").style.font = font;

export const colour = (index) => COLOURS[index] ?? `oklch(${[0.66, 0.88, 0.77][index % 3]} 0.15 ${(index * 137.5) % 360})`;

const meet = (first, second) => first[0] < second[2] && second[0] < first[2] && first[1] < second[3] && second[1] < first[3];

function describe({ label, score, box: [left, top, right, bottom], rectangle }) {
  const sides = (rectangle ? [rectangle.length, rectangle.width] : [right - left, bottom - top]).map(Math.round);
  return `${label} ${score.toFixed(2)} · ${sides.join(" × ")} px${rectangle ? ` at ${Math.round(rectangle.angle)}°` : ""}`;
}

function outline(found, stroke) {
  const [[x, y, right, bottom], title] = [found.box, shape("title", {}, describe(found))];
  if (found.rectangle) return shape("polygon", { points: found.rectangle.corners.join(" "), stroke }, title);
  return shape("rect", { x, y, width: right - x, height: bottom - y, stroke }, title);
}

// Above, below or inside its box, on the screen and clear of the others. All is in screen pixels.
function freePlace(text, [left, top, , bottom], [screenWidth, screenHeight], taken) {
  const width = ruler.measureText(text).width + 5;
  const x = Math.max(0, Math.min(left, screenWidth - width));
  return [top - LINE_PX, bottom, Math.max(0, top), bottom - LINE_PX]
    .map((y) => [x, y, x + width, y + LINE_PX])
    .find((place) => place[1] >= 0 && place[3] <= screenHeight && !taken.some((other) => meet(place, other)));
}

function captions(detections, colourOf, { zoom, window: view }) {
  const onScreen = (box) => box.map((edge, index) => (edge - view[index % 2]) * zoom);
  const isLarge = ({ box }) => Math.max(box[2] - box[0], box[3] - box[1]) * zoom >= CAPTIONED_PX;
  const named = detections.filter(isLarge).slice(0, MOST_CAPTIONS);
  const layOut = (wording) => {
    const taken = [];
    return named.flatMap((found) => {
      const place = freePlace(wording(found), onScreen(found.box), onScreen(view).slice(2), taken);
      if (!place) return [];
      taken.push(place);
      const [left, top, right] = place;
      return shape("g", { transform: `translate(${view[0]} ${view[1]}) scale(${1 / zoom}) translate(${left} ${top})` },
        shape("path", { d: `M0 0H${right - left - 1}V${LINE_PX - 1}H0Z`, fill: colourOf(found.label) }),
        shape("text", { x: 2, y: FONT_PX - 1 }, wording(found)));
    });
  };
  // Names matter more than scores.
  const scored = layOut(({ label, score }) => `${label} ${score.toFixed(2)}`);
  return scored.length === named.length ? scored : layOut(({ label }) => label);
}

// `detections` come best first.
export function drawMarks(detections, colourOf, viewer) {
  const view = viewer.window;
  const seen = detections.filter(({ box }) => meet(box, view));
  byId("outlines").replaceChildren(...seen.slice(0, MOST_OUTLINES).reverse().map((found) => outline(found, colourOf(found.label))));
  byId("captions").replaceChildren(...captions(seen, colourOf, viewer));
  const crowded = `Drawing the best ${MOST_OUTLINES} of ${seen.length} in view. Zoom in for the rest.`;
  byId("readout").textContent = seen.length > MOST_OUTLINES ? crowded : "";
}

// A touch screen shows no tooltips.
byId("outlines").addEventListener("pointerover", ({ target }) => (byId("readout").textContent = target.textContent));

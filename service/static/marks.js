// The detections in view: outlines, and captions that keep their size on the screen.

import { byId, shape } from "./dom.js";

const MOST_OUTLINES = 5000;
const MOST_CAPTIONS = 200;
// A smaller box would be hidden by its neighbours' captions.
const CAPTIONED_PX = 12;
// A caption may cover this share of an object's box.
const MOST_HIDDEN = 0.25;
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

// From here on, all is in screen pixels.

// The top left corners that a caption may have, best first: above, below or inside its box.
function besideBox([left, top, right, bottom], width, screenWidth) {
  const across = [left, right - width].map((x) => Math.max(0, Math.min(x, screenWidth - width)));
  return [top - LINE_PX, bottom, Math.max(0, top), bottom - LINE_PX].flatMap((y) => across.map((x) => [x, y]));
}

// A slanting rectangle is far from its box's corners, so its caption touches one of its own, or lies on its middle.
function besideRectangle(corners, width) {
  const [top, , , bottom] = corners.toSorted(([, first], [, second]) => first - second);
  const [left, , , right] = corners.toSorted(([first], [second]) => first - second);
  const middle = [0, 1].map((axis) => (corners[0][axis] + corners[2][axis]) / 2);
  return [
    ...[width / 2, 0, width].flatMap((back) => [[top[0] - back, top[1] - LINE_PX], [bottom[0] - back, bottom[1]]]),
    [right[0], right[1] - LINE_PX / 2],
    [left[0] - width, left[1] - LINE_PX / 2],
    [middle[0] - width / 2, middle[1] - LINE_PX / 2],
  ];
}

const area = ([left, top, right, bottom]) => Math.max(0, right - left) * Math.max(0, bottom - top);

function hides(place, box) {
  if (!meet(place, box)) return false;
  const shared = place.map((edge, index) => (index < 2 ? Math.max : Math.min)(edge, box[index]));
  return area(shared) > MOST_HIDDEN * area(box);
}

// Give each of `named` a place on the screen, if there is one that is clear of other captions and hides no object.
function layOut(named, wording, boxes, [screenWidth, screenHeight]) {
  const placed = [];
  const isFree = (place) =>
    place[0] >= 0 && place[1] >= 0 && place[2] <= screenWidth && place[3] <= screenHeight &&
    !placed.some((other) => meet(place, other.place)) &&
    !boxes.some((box) => hides(place, box));
  for (const { found, box, corners } of named) {
    const text = wording(found);
    const width = Math.ceil(ruler.measureText(text).width) + 5;
    const starts = corners ? besideRectangle(corners, width) : besideBox(box, width, screenWidth);
    const place = starts.map(([x, y]) => [x, y, x + width, y + LINE_PX]).find(isFree);
    if (place) placed.push({ label: found.label, text, place });
  }
  return placed;
}

function captions(detections, colourOf, { zoom, window: view }) {
  const onScreen = (coordinates) => coordinates.map((each, index) => (each - view[index % 2]) * zoom);
  const marks = detections.map((found) => ({ found, box: onScreen(found.box), corners: found.rectangle?.corners.map(onScreen) }));
  const named = marks.filter(({ box }) => Math.max(box[2] - box[0], box[3] - box[1]) >= CAPTIONED_PX).slice(0, MOST_CAPTIONS);
  const boxes = marks.map(({ box }) => box);
  const screen = onScreen(view).slice(2).map(Math.floor);
  // Names matter more than scores.
  const scored = layOut(named, ({ label, score }) => `${label} ${score.toFixed(2)}`, boxes, screen);
  const placed = scored.length === named.length ? scored : layOut(named, ({ label }) => label, boxes, screen);
  return placed.map(({ label, text, place: [left, top, right] }) =>
    shape("g", { transform: `translate(${view[0]} ${view[1]}) scale(${1 / zoom}) translate(${left} ${top})` },
      shape("path", { d: `M0 0H${right - left - 1}V${LINE_PX - 1}H0Z`, fill: colourOf(label) }),
      shape("text", { x: 2, y: FONT_PX - 1 }, text)));
}

// `detections` come best first.
export function drawMarks(detections, colourOf, viewer) {
  const view = viewer.window;
  const seen = detections.filter(({ box }) => meet(box, view));
  const drawn = seen.slice(0, MOST_OUTLINES);
  byId("outlines").replaceChildren(...drawn.toReversed().map((found) => outline(found, colourOf(found.label))));
  byId("captions").replaceChildren(...captions(drawn, colourOf, viewer));
  const crowded = `Drawing the best ${MOST_OUTLINES} of ${seen.length} in view. Zoom in for the rest.`;
  byId("readout").textContent = seen.length > MOST_OUTLINES ? crowded : "";
}

// A touch screen shows no tooltips.
byId("outlines").addEventListener("pointerover", ({ target }) => (byId("readout").textContent = target.textContent));

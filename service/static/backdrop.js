// The image under the detections, as the model saw it: an overview, and the part in view at full detail.

import { byId } from "./dom.js";
import { bySize, sendAsJob } from "./jobs.js";
import { address, send } from "./service.js";

// The longest side of what the preview route gives.
const PREVIEW_SIDE = 2048;
// The options of a job that only draws its scene: it hardly searches, and marks nothing.
const BARE_PICTURE = { format: "picture", scale: "0.01", score_threshold: "1" };

function show(id, blob, [left, top, right, bottom] = [0, 0, 0, 0]) {
  const image = byId(id);
  URL.revokeObjectURL(image.getAttribute("href"));
  const place = { x: left, y: top, width: right - left, height: bottom - top };
  for (const [name, value] of Object.entries(place)) image.setAttribute(name, value);
  if (blob) image.setAttribute("href", URL.createObjectURL(blob));
  else image.removeAttribute("href");
}

// Browsers and the service agree on a JPEG. On the depth, bands or rotation of other formats they may not.
async function showsAsItIs(file, width, height) {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  const bitmap = first === 0xff && second === 0xd8 && (await createImageBitmap(file).catch(() => false));
  if (!bitmap) return false;
  const agrees = bitmap.width === width && bitmap.height === height;
  bitmap.close();
  return agrees;
}

// The whole image. It `isFinal` if no more detail is to be had.
async function overviewOf(file, path, rendering, { width, height }, task) {
  if (!rendering.bands && (await showsAsItIs(file, width, height))) return { picture: file, isFinal: true };
  const asRequest = async () => ({ picture: (await send(path, file, task)).blob, isFinal: false });
  const drawing = { ...task, report: (_stage, share) => task.report("Drawing the scene", share) };
  const jobPath = address("jobs", { ...rendering, ...BARE_PICTURE });
  const asJob = async () => ({ picture: (await sendAsJob(jobPath, file, drawing)).blob, isFinal: true });
  return bySize(file, task, asRequest, asJob);
}

const longest = ([left, top, right, bottom]) => Math.max(right - left, bottom - top);

export class Backdrop {
  #viewer;
  #shown;

  constructor(viewer) {
    this.#viewer = viewer;
  }

  clear() {
    this.#shown?.closing.abort();
    this.#shown = undefined;
    for (const id of ["overview", "detail"]) show(id);
  }

  // `rendering` holds the parameters that decide its colours.
  async open(file, rendering, task) {
    const path = address("playground/preview", rendering);
    if (this.#shown?.file === file && this.#shown.path === path) return;
    const { picture, isFinal } = await overviewOf(file, path, rendering, this.#viewer, task);
    task.signal.throwIfAborted();
    this.clear();
    const whole = [0, 0, this.#viewer.width, this.#viewer.height];
    this.#shown = { file, path, rendering, isFinal, whole, detail: whole, closing: new AbortController() };
    show("overview", picture, whole);
  }

  // The window to ask for, if what is shown is coarser than the screen.
  #lacking() {
    const { zoom, window: view } = this.#viewer;
    const { isFinal, whole, detail } = this.#shown;
    const seen = view.map((edge, index) => (index < 2 ? Math.max(edge, 0) : Math.min(edge, whole[index])));
    const side = Math.ceil(Math.max(PREVIEW_SIDE, PREVIEW_SIDE / (zoom * devicePixelRatio), longest(seen) + 2));
    const serves = (area) =>
      (longest(area) <= PREVIEW_SIDE || (side > PREVIEW_SIDE && longest(area) <= 1.2 * side)) &&
      seen.every((edge, index) => (index < 2 ? area[index] <= edge : area[index] >= edge));
    if (isFinal || !longest(seen) || serves(whole) || serves(detail)) return undefined;
    const [left, top] = [0, 1].map((axis) => {
      const centred = Math.round((seen[axis] + seen[axis + 2] - side) / 2);
      return Math.max(0, Math.min(centred, whole[axis + 2] - side));
    });
    return [left, top, Math.min(left + side, whole[2]), Math.min(top + side, whole[3])];
  }

  // The service keeps nothing, so each window uploads the file again. One is asked for at a time.
  // True if one came.
  async sharpen() {
    const shown = this.#shown;
    if (!shown || shown.isLoading) return false;
    const [{ signal }, before] = [shown.closing, shown.detail];
    try {
      for (let area; !signal.aborted && (area = this.#lacking()); shown.detail = area) {
        shown.isLoading = true;
        byId("sharpening").hidden = false;
        const path = address("playground/preview", { ...shown.rendering, window: area.join() });
        show("detail", (await send(path, shown.file, { signal })).blob, area);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      shown.isLoading = false;
      byId("sharpening").hidden = true;
    }
    return shown.detail !== before;
  }
}

// Zoom and pan, by wheel, drag, pinch, keys and buttons.

import { byId, debounced } from "./dom.js";

const MOST_ZOOM = 16;
const STEP = 2;
const KEY_PAN_PX = 80;
const SETTLE_MS = 80;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export class Viewer {
  // Screen pixels for each of the image's.
  zoom = 1;
  width = 0;
  height = 0;
  #centre = [0, 0];
  #fitted = true;
  #pointers = new Map();
  #svg = byId("picture");
  #settle;

  // `settled` is called when the view has stopped moving.
  constructor(settled) {
    const svg = this.#svg;
    this.#settle = debounced(() => {
      svg.ariaBusy = false;
      settled();
    }, SETTLE_MS);
    new ResizeObserver(() => this.#look(this.#fitted ? 0 : this.zoom)).observe(svg);
    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      // Firefox may count lines, and a touchpad's pinch comes in small steps with ctrlKey.
      const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1);
      this.#zoomAt(STEP ** clamp(-pixels / 250, -1, 1), event);
    }, { passive: false });
    svg.addEventListener("dblclick", (event) => this.#zoomAt(STEP, event));
    svg.addEventListener("pointerdown", (event) => event.button || this.#pointers.set(event.pointerId, event));
    addEventListener("pointermove", (event) => this.#drag(event));
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, ({ pointerId }) => this.#pointers.delete(pointerId));
    const actions = {
      "+": () => this.#look(this.zoom * STEP),
      "=": () => this.#look(this.zoom * STEP),
      "-": () => this.#look(this.zoom / STEP),
      0: () => this.#look(0),
      1: () => this.#look(1),
      ArrowLeft: () => this.#pan(KEY_PAN_PX, 0),
      ArrowRight: () => this.#pan(-KEY_PAN_PX, 0),
      ArrowUp: () => this.#pan(0, KEY_PAN_PX),
      ArrowDown: () => this.#pan(0, -KEY_PAN_PX),
    };
    for (const each of byId("zoom").querySelectorAll("button")) each.onclick = actions[each.ariaKeyShortcuts];
    svg.addEventListener("keydown", (event) => {
      if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions[event.key]();
    });
  }

  open(width, height) {
    [this.width, this.height] = [width, height];
    this.#svg.style.aspectRatio = width ? `${width} / ${height}` : "";
    byId("zoom").hidden = !width;
    this.#look(0);
  }

  // What the screen covers, in the image's pixels. It may reach past the image.
  get window() {
    const { width, height } = this.#svg.getBoundingClientRect();
    const [[x, y], across, down] = [this.#centre, width / this.zoom / 2, height / this.zoom / 2];
    return [x - across, y - down, x + across, y + down];
  }

  #look(zoom, centre = this.#centre) {
    const screen = this.#svg.getBoundingClientRect();
    if (!this.width || !screen.width) return;
    const fit = Math.min(screen.width / this.width, screen.height / this.height);
    this.zoom = zoom ? clamp(zoom, Math.min(fit, 1), Math.max(fit, MOST_ZOOM)) : fit;
    this.#fitted = this.zoom === fit;
    this.#centre = ["width", "height"].map((side, axis) => {
      const margin = Math.min(screen[side] / this.zoom, this[side]) / 2;
      return clamp(centre[axis], margin, this[side] - margin);
    });
    const [left, top] = this.window;
    byId("scene").setAttribute("transform", `scale(${this.zoom}) translate(${-left} ${-top})`);
    byId("zoom-value").value = `${Math.round(100 * this.zoom)}%`;
    this.#svg.classList.toggle("zoomed", this.zoom > fit);
    this.#svg.classList.toggle("pixels", this.zoom > Math.max(fit, 3));
    this.#svg.ariaBusy = true;
    this.#settle();
  }

  #pan(right, down) {
    this.#look(this.zoom, [this.#centre[0] - right / this.zoom, this.#centre[1] - down / this.zoom]);
  }

  // What is under the point stays there.
  #zoomAt(factor, { clientX, clientY }) {
    const [{ x, y, width, height }, before] = [this.#svg.getBoundingClientRect(), this.zoom];
    this.#look(before * factor);
    const slip = 1 - this.zoom / before;
    this.#pan((clientX - x - width / 2) * slip, (clientY - y - height / 2) * slip);
  }

  #drag(now) {
    const before = this.#pointers.get(now.pointerId);
    if (!before) return;
    const other = [...this.#pointers.values()].find((pointer) => pointer !== before);
    const apart = ({ clientX, clientY }) => Math.hypot(clientX - other.clientX, clientY - other.clientY) || 1;
    this.#pointers.set(now.pointerId, now);
    if (other) this.#zoomAt(apart(now) / apart(before), other);
    else this.#pan(now.clientX - before.clientX, now.clientY - before.clientY);
  }
}

// What both tabs have: one task at a time with its progress and messages, a model, and things to take away.

import { button, element } from "./dom.js";
import { call, Outage } from "./service.js";

const BUDGET_MS = 30;

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(URL.revokeObjectURL, 60000, href);
}

export const asJson = (value) => new Blob([JSON.stringify(value, null, 1)], { type: "application/json" });

export class Panel {
  #root;
  #task;
  #models;
  #running;

  // `task` is that of the models that it can use: detector or ranker.
  constructor(root, task) {
    [this.#root, this.#task] = [root, task];
    this.#part("copy").addEventListener("click", () => {
      getSelection().selectAllChildren(this.#part("curl"));
      // Plain HTTP from another machine has no clipboard interface.
      if (navigator.clipboard) navigator.clipboard.writeText(this.#part("curl").textContent).catch(() => {});
      else document.execCommand("copy");
    });
  }

  #part(name) {
    return this.#root.querySelector(`.${name}`);
  }

  // `work` takes the options of `send`. The task before it is cancelled.
  async run(work) {
    this.#running?.abort();
    const running = (this.#running = new AbortController());
    const [started, again] = [performance.now(), () => this.run(work)];
    let stage, share;
    const show = () => {
      if (running !== this.#running) return;
      const seconds = Math.floor((performance.now() - started) / 1000);
      const measured = Number.isFinite(share);
      this.#part("stage").textContent = `${stage}… ${measured ? `${Math.round(100 * share)}%` : `${seconds} s`}`;
      if (measured) this.#part("bar").value = share;
      else this.#part("bar").removeAttribute("value");
    };
    const report = (...now) => {
      [stage, share] = now;
      show();
    };
    const ticking = setInterval(show, 500);
    this.#part("cancel").onclick = () => {
      running.abort();
      this.#showBusy(false);
      this.showError(new Outage("Cancelled."), again);
    };
    this.#part("failure").replaceChildren();
    this.#showBusy(true);
    report("Working");
    try {
      await work({ signal: running.signal, report });
    } catch (error) {
      if (!running.signal.aborted) this.showError(error, again);
    } finally {
      clearInterval(ticking);
      if (running === this.#running) this.#showBusy(false);
    }
  }

  #showBusy(busy) {
    this.#root.ariaBusy = busy;
    this.#part("progress").hidden = !busy;
    this.#part("timing").hidden = busy;
  }

  // The list is asked for until it comes, so that an outage or a missing key does not stick.
  async loadModels(task) {
    if (this.#models) return;
    const { answer } = await call("models", undefined, task);
    const usable = Object.entries(answer).filter(([, model]) => model.task === this.#task);
    if (!usable.length) throw new Outage(`This service has no ${this.#task} loaded.`);
    this.#models = new Map(usable.sort(([, first], [, second]) => second.share - first.share));
    this.#part("model").replaceChildren(...usable.map(([folder, { name }]) => new Option(`${folder}: ${name}`, folder)));
  }

  get model() {
    return this.#models?.get(this.#part("model").value);
  }

  // Empty where the route would take this model anyway.
  get modelParameter() {
    return this.model.share === 1 ? "" : this.#part("model").value;
  }

  clear() {
    for (const name of ["timing", "warnings"]) this.#part(name).replaceChildren();
    this.#part("takeaway").hidden = true;
  }

  // `size` is in reference requests: larger work has a larger budget.
  showTiming({ name, size: student }, ms, size) {
    const budget = BUDGET_MS * Math.max(1, size);
    const meter = element("meter", { max: budget, high: budget * 0.999, optimum: 0, value: ms || 0, ariaHidden: true });
    const time = `${ms.toFixed(1)} ms of the ${budget.toFixed(0)} ms budget${size > 1 ? " for this size" : ""}`;
    const text = [[name, student].filter(Boolean).join(", "), Number.isNaN(ms) ? "" : time].filter(Boolean).join(" · ");
    this.#part("timing").replaceChildren(meter, text);
  }

  // `mends` gives the buttons that go with a warning.
  showWarnings(warnings, mends = () => []) {
    const lines = warnings.map((warning) => element("p", { className: "warning" }, warning.message, ...mends(warning)));
    this.#part("warnings").replaceChildren(...lines);
  }

  showError(error, again) {
    const retry = error instanceof Outage ? [button("Try again", again)] : [];
    const line = element("p", { className: "error" }, error.message, ...retry);
    this.#part("failure").replaceChildren(line);
    return line;
  }

  showTakeaway(command) {
    this.#part("curl").textContent = command;
    this.#part("takeaway").hidden = false;
  }
}

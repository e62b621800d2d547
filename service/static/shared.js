// What both panels use. Text only ever enters the page as text nodes.

const BUDGET_MS = 30;
const PATIENT_MS = 120000;

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export async function send(path, body) {
  const headers = { "X-Deadline-Ms": PATIENT_MS };
  if (byId("key").value) headers.Authorization = `Bearer ${byId("key").value}`;
  let response;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", body, headers });
  } catch {
    throw new Error("The service could not be reached.");
  }
  if (response.status === 401) {
    byId("key-field").hidden = false;
    throw new Error("This service needs its API key: enter it above.");
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The service answered with status ${response.status}.`);
}

export async function call(path, body) {
  const response = await send(path, body);
  const answer = await response.json();
  return { answer, ms: Number(/total;dur=([\d.]+)/.exec(response.headers.get("Server-Timing"))?.[1]) };
}

// `size` is in reference requests: larger work has a larger budget.
export function showTiming(panel, ms, size) {
  const budget = BUDGET_MS * Math.max(1, size);
  const meter = Object.assign(element("meter", ""), { max: budget, high: budget * 0.999, optimum: 0, value: ms });
  const text = `${ms.toFixed(1)} ms of the ${budget.toFixed(0)} ms budget${size > 1 ? " for this size" : ""}`;
  panel.querySelector(".timing").replaceChildren(meter, text);
}

export function showWarnings(panel, warnings) {
  panel.querySelector(".messages").replaceChildren(...warnings.map(({ message }) => element("p", "warning", message)));
}

export function showError(panel, error) {
  panel.querySelector(".timing").replaceChildren();
  panel.querySelector(".messages").replaceChildren(element("p", "error", error.message));
}

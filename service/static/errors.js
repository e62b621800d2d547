// What went wrong, in the words of the page: a field goes by its label, and a validator's phrases are reworded.

// A failure that the same request may not meet again.
export class Outage extends Error {}

// A failure that the user can mend in `input`.
export class InputError extends Error {
  constructor(message, input) {
    super(message);
    this.input = input;
  }
}

// The service's refusal of a request, with its HTTP status.
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const TYPES = {
  array: "a list in [ ]",
  bool: "true or false",
  date: "a date in quotes",
  float: "a number",
  int: "a whole number",
  null: "null",
  object: "an object in { }",
  str: "text in quotes",
};
const BOUNDS = { ">": "above", ">=": "at least", "<": "below", "<=": "at most" };

function spellTypes(union) {
  const types = union.split(" | ");
  const telling = types.filter((type) => type !== "null" && !(type === "int" && types.includes("float")));
  return telling.map((type) => TYPES[type] ?? type).join(" or ");
}

// The phrases of msgspec, which checks a request to rank.
const REWORDINGS = [
  [/^Expected `([^`]+)`, got `(\w+)`/, (wanted, got) => `must be ${spellTypes(wanted)}, not ${TYPES[got] ?? got}`],
  [/^Expected `\w+` ([<>]=?) (\S+)/, (sign, bound) => `must be ${BOUNDS[sign]} ${Number(bound).toLocaleString("en")}`],
  [/^Expected `float` that's a multiple of 1/, () => "must be a whole number"],
  [/^Expected `str` of length >= 1$/, () => "must not be empty"],
  [/^Expected `(\w+)` of length (?:([<>]=) )?(\d+)/, (type, sign, count) =>
    ["must have", BOUNDS[sign], count, type === "str" ? "characters" : "items"].filter(Boolean).join(" ")],
  [/^Invalid RFC3339 encoded date/, () => "must be a date such as 2027-01-07"],
  [/^(Number|Integer value) out of range/, () => "is too large a number"],
  [/^unknown field/, () => "is not a known field; remove it or check its spelling"],
  [/^(is .*)/s, (whole) => whole],
];
// The phrases of pydantic, which checks the options of a detection.
const PYDANTIC = /^(Input|String|List|Tuple|Value) should |^Field required/;
// As in `candidates[3].price: ...`.
const FIELD_FAULT = /^([\w.[\]]+): (.*)/s;

export const labelOf = (input) => (input.ariaLabel ?? input.labels[0].firstChild.textContent).trim();

export function sentence(text) {
  // A first word with punctuation in it is a name, and keeps its case.
  const begun = /^[a-z]+[ ,]/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return /[.?]$/.test(begun) ? begun : `${begun}.`;
}

function describePath(path) {
  const [, index, field] = /^candidates\[(\d+)\]\.?(.*)/.exec(path) ?? [];
  if (!index) return path ? `The request's ${path}` : "The request";
  return `${field ? `The ${field.replace(/[._]/g, " ")} of offer` : "Offer"} ${Number(index) + 1} (${path})`;
}

// The name that the service has for a form's field.
export const pathOf = (input) => [input.dataset.within, input.name].filter(Boolean).join(".");

// Turn the service's refusal of a value into a sentence about one of `inputs`, or else about `otherInput`.
export function reworded(error, inputs, otherInput) {
  if (error.status !== 422) return error;
  const [, path = "", fault = error.message] = FIELD_FAULT.exec(error.message) ?? [];
  const named = (path || fault).split(/[ []/)[0];
  const input = inputs.find((each) => pathOf(each) === named && each.type !== "checkbox");
  const withLabels = (text) => text.replace(/\b[a-z]+_[a-z_]+\b(?!=)/g, (name) => {
    const other = inputs.find((each) => each.name === name);
    return other ? `“${labelOf(other)}”` : name;
  });
  const subject = input ? `“${labelOf(input)}”` : describePath(path);
  const [pattern, reword] = REWORDINGS.find(([each]) => each.test(fault)) ?? [];
  let message = path ? `${subject}: ${withLabels(fault)}` : fault;
  if (pattern) message = `${subject} ${withLabels(reword(...pattern.exec(fault).slice(1)))}`;
  if (input?.dataset.takes && PYDANTIC.test(fault)) message = `${subject} takes ${input.dataset.takes}`;
  return new InputError(sentence(message), input ?? otherInput);
}

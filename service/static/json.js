// JSON that keeps large ids. `JSON.parse` alone rounds integers above 2^53, which makes two ids one.

const INTEGER = /^-?\d+$/;

function exactInteger(_key, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context) throw new Error("This browser rounds numbers of 16 digits or more. Put such ids in quotes, or update it.");
  return INTEGER.test(context.source) ? BigInt(context.source) : value;
}

// A reviver makes parsing many times slower, so only a text with a long number gets one.
export const parseJson = (text) => JSON.parse(text, /(?<![\d.])\d{16}/.test(text) ? exactInteger : undefined);

const rawInteger = (_key, value) => (typeof value === "bigint" ? JSON.rawJSON(String(value)) : value);

export const spellJson = (value, indent) => JSON.stringify(value, rawInteger, indent);

// Numbers and times as text. What isn't known is said to be unknown, and is never a zero.

const formats = new Map(); // making one takes far longer than using it

function formatted(value, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.NumberFormat("en-US", options));
  return formats.get(key).format(value);
}

const integer = (value) => formatted(value, {});
const counted = (count, noun, plural = `${noun}s`) => `${integer(count)} ${count === 1 ? noun : plural}`;
const moment = (microseconds) => {
  const date = new Date(microseconds / 1000);
  return isNaN(date) ? "no valid time" : `${date.toISOString().slice(0, 19).replace("T", " ")} UTC`;
};

function rounded(value, digits) {
  if (typeof value !== "number") return value ?? "—"; // NaN and the infinities arrive as text
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-7)) return String(Number(value.toPrecision(digits))).replace("-", "−");
  const whole = size >= 1 ? Math.floor(Math.log10(size)) + 1 : 0;
  return formatted(value, { maximumSignificantDigits: Math.max(digits, whole), signDisplay: "negative" }).replace("-", "−");
}

// The fewest significant digits, from four up, at which different values look different,
// and no small fraction looks like a whole number.
function digitsFor(values) {
  const numbers = [...new Set(values.filter((value) => typeof value === "number"))];
  const misleads = (value, digits) => Math.abs(value) < 100 && !Number.isInteger(value) && Number.isInteger(Number(value.toPrecision(digits)));
  let digits = 4;
  while (digits < 17 && (new Set(numbers.map((value) => rounded(value, digits))).size < numbers.length || numbers.some((value) => misleads(value, digits)))) digits++;
  return digits;
}

// A figure, whose exact value shows when it is pointed at, and everywhere once "Exact" is pressed.
function figure(value, digits = digitsFor([value]), text = rounded(value, digits)) {
  if (value == null) return "—";
  const exact = document.documentElement.dataset.exact && typeof value === "number";
  return h("data", { value: String(value), title: `exactly ${value}` }, exact ? text.replace(/[−\d][\d,.e+−-]*/, String(value)) : text);
}

const signed = (value, digits = digitsFor([value])) => figure(value, digits, (value > 0 ? "+" : "") + rounded(value, digits));

function dollars(value) {
  return `$${value >= 1 || !value ? formatted(value, { minimumFractionDigits: 2, maximumFractionDigits: 2 }) : rounded(value, 3)}`;
}

const duration = (value) => (value < 1 ? `${rounded(value * 1000, 2)} ms` : `${rounded(value, 3)} s`);

// An amount used. `atLeast` marks a figure that may be too low.
function amount(kind, value, atLeast = false) {
  if (value == null) return h("span.unknown", "unknown");
  const exact = document.documentElement.dataset.exact;
  const text = kind === "cost" ? dollars(value) : kind === "seconds" ? (exact ? `${value} s` : duration(value)) : integer(value);
  return h("span.amount", atLeast && "≥", figure(value, 4, text));
}

const AMOUNTS = [
  ["calls", "calls", "count"],
  ["input_tokens", "tokens in", "count"],
  ["output_tokens", "tokens out", "count"],
  ["seconds", "call time", "seconds"],
  ["cost_usd", "cost", "cost"],
];

// One of the amounts in a `used` object, each of which is [value, whether it is a lower bound].
const usedAmount = (used, key) => amount(AMOUNTS.find(([name]) => name === key)[2], ...(used?.[key] ?? []));

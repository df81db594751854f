// Numbers, levels and lists as text.

const NUMBER_FORMAT = new Intl.NumberFormat("en", { maximumSignificantDigits: 6, useGrouping: "min2" });
const MAX_LISTED_COUNT = 20;
export const POOLED_LEVEL = "(other)";

/** Rounding never makes a probability look certain. */
export function formatProbability(probability) {
  if (probability > 0.9995) return "over 99.9%";
  if (probability < 0.0005) return "under 0.1%";
  return formatPercent(probability);
}

/** Formats two probabilities with as many digits as it takes to tell them apart. */
export function formatDistinctProbabilities(first, second) {
  let texts = [first, second].map(formatProbability);
  for (let digits = 2; digits < 16 && first !== second && texts[0] === texts[1]; digits += 1) {
    texts = [first, second].map((each) => `${Number((100 * each).toFixed(digits))}%`);
  }
  return texts;
}

export const formatTime = (isoText) => `${new Date(isoText).toISOString().slice(0, 16).replace("T", " ")} UTC`;
export const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
export const formatNumber = (number) => NUMBER_FORMAT.format(number);
export const formatPoints = (points) => points.toFixed(1).replace("-", "−");
export const formatInteger = (number) => number.toLocaleString("en");
export const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatSigned(number) {
  const magnitude = Math.abs(number).toFixed(2);
  return Number(magnitude) === 0 ? magnitude : `${number < 0 ? "−" : "+"}${magnitude}`;
}

/** Null is a missing value. */
export function formatLevel(level) {
  if (level === null) return "(not known)";
  return level === POOLED_LEVEL ? "(anything else)" : level;
}

export function formatList(items) {
  const hiddenCount = items.length - MAX_LISTED_COUNT;
  return items.slice(0, MAX_LISTED_COUNT).join(", ") + (hiddenCount > 0 ? ` and ${hiddenCount} more` : "");
}

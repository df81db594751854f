// The form for one row, built from a model's features.
import { createElement, getById } from "./dom.js";
import { formatLevel, formatNumber, POOLED_LEVEL } from "./format.js";

const NUMBER_PATTERN = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
// A phone's keypad may offer only a decimal comma. 1,234 is ambiguous, so it stays text, which the service rejects.
const DECIMAL_COMMA_PATTERN = /^[-+]?(\d+,(\d{1,2}|\d{4,})|0,\d+)$/;
const MAX_MAGNITUDE = 1e100;
const TRANSFORM_LIMITS = { log: " above 0", log1p: " above −1" };
const LEVEL_FIELD = { createControls: createLevelControls, listHints: () => [], describeRequirement: () => "Choose one." };
const FIELD_TYPES = {
  number: { createControls: createNumberControls, listHints: listNumberHints, describeRequirement: describeNumberRequirement },
  date: { createControls: createDateControls, listHints: listDateHints, describeRequirement: () => "Enter a whole date." },
  category: LEVEL_FIELD,
  boolean: LEVEL_FIELD,
};

/** The text of each field's control, by field name. It keeps that of a field that only another version has. */
const texts = new Map();

/** With `keepsInputs`, each field keeps its text, and the focused one its focus and its selection. */
export function buildForm(model, keepsInputs) {
  const form = getById("form");
  for (const { dataset, value } of form.querySelectorAll("[data-field]")) texts.set(dataset.field, value);
  if (!keepsInputs) texts.clear();
  const { dataset: focused, selectionStart, selectionEnd } = document.activeElement;
  const getText = ({ name }) => texts.get(name) ?? String(model.example[name] ?? "");
  form.replaceChildren(...model.features.map((feature, index) => createField(feature, `field-${index}`, getText(feature))));
  const control = getById(`field-${model.features.findIndex(({ name }) => name === focused.field)}`);
  if (!control) return;
  control.focus();
  if (control.type === "text") control.setSelectionRange(selectionStart, selectionEnd);
}

export function readRow(model) {
  const readEntry = (feature, index) => [feature.name, readControl(feature, getById(`field-${index}`))];
  return Object.fromEntries(model.features.map(readEntry));
}

/** Marks each field that one of `problems` locates, and returns whether there is any. */
export function showFieldErrors(model, problems) {
  const invalidNames = new Set(problems.map((problem) => problem.loc?.[1]));
  for (const [index, feature] of model.features.entries()) {
    const isInvalid = invalidNames.has(feature.name);
    getById(`field-${index}-error`).textContent = isInvalid ? FIELD_TYPES[feature.type].describeRequirement(feature) : "";
    getById(`field-${index}`).ariaInvalid = isInvalid;
  }
  return model.features.some((feature) => invalidNames.has(feature.name));
}

/** Null for an imported model that has no data. */
function formatTrainingRange({ training_range: [low, high] }) {
  return high < MAX_MAGNITUDE ? `${formatNumber(low)} to ${formatNumber(high)}` : null;
}

function formatBounds({ minimum, maximum }) {
  return minimum === null || maximum === null ? null : `${formatNumber(minimum)} to ${formatNumber(maximum)}`;
}

function describeNumberRequirement(feature) {
  const [noun, bounds] = [feature.whole ? "a whole number" : "a number", formatBounds(feature)];
  const limit = TRANSFORM_LIMITS[feature.transform] ?? "";
  return bounds ? `Enter ${noun}${limit} from ${bounds}.` : `Enter ${noun}${limit}, such as ${feature.whole ? "1234" : "1234.5"}.`;
}

/** A date that is half entered has an empty value, but must not pass for a missing one. */
function readControl(feature, control) {
  return control.validity.badInput ? "incomplete" : parseValue(feature, control.value);
}

function parseValue(feature, text) {
  const trimmed = text.trim();
  if (trimmed === "") return null;
  if (feature.type === "boolean" && ["true", "false"].includes(text)) return text === "true";
  if (feature.type !== "number") return feature.has_offset ? `${text}Z` : text;
  const normalized = DECIMAL_COMMA_PATTERN.test(trimmed) ? trimmed.replace(",", ".") : trimmed;
  return NUMBER_PATTERN.test(normalized) && Number.isFinite(Number(normalized)) ? Number(normalized) : text;
}

function createField(feature, id, text) {
  const { createControls, listHints } = FIELD_TYPES[feature.type];
  const controls = createControls(feature, text);
  const control = Object.assign(controls.at(-1), { id });
  control.dataset.field = feature.name;
  control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
  const label = createElement("label", { htmlFor: id }, feature.label);
  const hints = [feature.description, listHints(feature).filter(Boolean).join(", ")].filter(Boolean);
  const hint = createElement("div", { id: `${id}-hint` }, ...hints.map((text) => createElement("small", {}, text)));
  return createElement(
    "div",
    { className: "field" },
    createElement("div", {}, label, hint),
    createElement("div", { className: "controls" }, ...controls),
    createElement("p", { id: `${id}-error`, className: "error" }),
  );
}

function listNumberHints(feature) {
  const trainingRange = formatTrainingRange(feature);
  const range = formatBounds(feature) ?? (trainingRange && `${trainingRange} in training`);
  const codes = feature.special.length > 0 && `or a code (${feature.special.join(", ")})`;
  return [feature.unit && `in ${feature.unit}`, range, codes, feature.nullable && "or empty"];
}

function listDateHints(feature) {
  return [feature.has_offset && "in UTC", feature.nullable && "may be empty"];
}

function createDateControls({ has_time: hasTime }, text) {
  const value = hasTime ? text.replace(/Z$/, "") : text.slice(0, "YYYY-MM-DD".length);
  return [createElement("input", { type: hasTime ? "datetime-local" : "date", className: "date", max: hasTime ? "9999-12-31T23:59" : "9999-12-31", value })];
}

function createNumberControls(feature, text) {
  const value = parseValue(feature, text);
  const [min, max] = [feature.minimum ?? feature.training_range[0], feature.maximum ?? feature.training_range[1]];
  const placeholder = feature.nullable ? "not known" : " ";
  // `size` applies only in a browser without `field-sizing`.
  const input = createElement("input", { value: text, size: 10, placeholder, inputMode: min < 0 ? "text" : "decimal" });
  if (max >= MAX_MAGNITUDE) return [input];
  const isWhole = feature.whole || [min, max, value].every(Number.isInteger);
  const step = Math.max(isWhole ? 1 : 0, 10 ** Math.floor(Math.log10((max - min) / 100)));
  // The slider is for a pointer. The text input serves the keyboard and screen readers.
  const slider = createElement("input", { type: "range", min, max, step, value, tabIndex: -1, ariaHidden: true });
  slider.oninput = () => (input.value = Number(Number(slider.value).toPrecision(8)));
  input.oninput = () => {
    const parsed = parseValue(feature, input.value);
    if (typeof parsed === "number") slider.value = parsed;
  };
  return [slider, input];
}

function createLevelControls(feature, text) {
  const select = createElement("select", {}, ...feature.levels.map((level) => new Option(level, level)));
  if (feature.pooled) select.append(new Option(formatLevel(POOLED_LEVEL), POOLED_LEVEL));
  if (feature.nullable) select.append(new Option(formatLevel(null), ""));
  // A level that only another version has stays selected, and the service says what this version makes of it.
  if (![...select.options].some(({ value }) => value === text)) select.append(new Option(text || formatLevel(null), text));
  select.value = text;
  return [select];
}

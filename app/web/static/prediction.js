// One prediction, as text and charts.
import { createMark } from "./charts.js";
import { createElement, getById } from "./dom.js";
import { formatTrainingRange } from "./form.js";
import { formatProbability, formatSigned } from "./format.js";

const WARNING_FORMATTERS = {
  imputed: ({ label, type }) =>
    `${label} is not known, so ${type === "number" ? "an estimate stands in for it" : "this case is treated like others that lack it"}.`,
  out_of_range: (feature) => `${feature.label} is outside the range that the model learnt from (${formatTrainingRange(feature)}).`,
  unseen_level: ({ label }) => `${label} is treated like the rare values in the training data.`,
};

export function markPredictionStale() {
  getById("result").ariaBusy = true;
}

export function clearPrediction(reason = "") {
  getById("result").ariaBusy = false;
  getById("prediction").hidden = true;
  getById("verdict").replaceChildren();
  getById("brief-result").replaceChildren();
  getById("prediction-error").replaceChildren(reason);
}

export function showPrediction(model, result) {
  clearPrediction();
  getById("prediction").hidden = false;
  getById("verdict").append(createElement("small", {}, `Predicted ${model.target} `), createElement("b", {}, result.prediction));
  getById("reason").textContent = describeDecision(model, result);
  const className = model.positive ?? result.prediction;
  const probability = formatProbability(result.probabilities[className]);
  getById("brief-result").append(createElement("b", {}, result.prediction), ` · the chance of “${className}” is ${probability}`);
  const classNames = model.positive === null ? model.classes : [model.positive];
  getById("bars").replaceChildren(...classNames.map((name) => createProbabilityBar(name, result)));
  getById("warnings").replaceChildren(...result.warnings.map((warning) => createWarning(model, warning)));
  getById("contributions").replaceChildren(...createContributionRows(model, result));
}

function describeDecision(model, { prediction, probabilities, intervals, threshold }) {
  const className = model.positive ?? prediction;
  const opening = `The chance of “${className}” is ${formatProbability(probabilities[className])}`;
  if (threshold === null) return `${opening}, the highest of the ${model.classes.length} classes.`;
  const [low, high] = intervals[className] ?? [];
  const comparison = prediction === className ? "reaches" : "is below";
  const caution = low < threshold && threshold <= high ? " It is a close call: the interval spans the threshold." : "";
  return `${opening}, which ${comparison} the threshold of ${formatProbability(threshold)}.${caution}`;
}

function createProbabilityBar(name, { probabilities, intervals, threshold }) {
  const [probability, interval] = [probabilities[name], intervals[name]];
  const track = createElement("div", { className: "track", ariaHidden: true });
  if (interval) track.append(createMark("interval", ...interval));
  if (threshold !== null) {
    track.appendChild(createMark("threshold", threshold)).dataset.label = `threshold ${formatProbability(threshold)}`;
  }
  track.append(createMark("point", probability));
  const caption = createElement(
    "div",
    { className: "row" },
    createElement("span", {}, createElement("bdi", {}, name), " ", createElement("b", {}, formatProbability(probability))),
    createElement("small", {}, interval ? `95% interval: ${interval.map(formatProbability).join(" to ")}` : "This model gives no interval"),
  );
  return createElement("div", { className: "bar" }, caption, track);
}

function createWarning(model, { field, type }) {
  const feature = model.features.find(({ name }) => name === field);
  return createElement("li", { className: "notice warning" }, WARNING_FORMATTERS[type](feature));
}

function createContributionRows(model, { explanation, warnings }) {
  const imputedNames = new Set(warnings.filter(({ type }) => type === "imputed").map(({ field }) => field));
  const items = model.features.map((feature) => ({ ...feature, value: explanation.contributions[feature.name] }));
  const maxMagnitude = Math.max(1, ...items.map(({ value }) => Math.abs(value)));
  const legend = createElement(
    "div",
    { className: "legend" },
    createElement("span", { className: "negative" }, "← ", createElement("bdi", {}, explanation.versus)),
    createElement("span", { className: "positive" }, createElement("bdi", {}, explanation.class), " →"),
  );
  const rows = items.sort((a, b) => Math.abs(b.value) - Math.abs(a.value)).map(({ name, label, value }) => {
    const [start, end] = [Math.min(0, value), Math.max(0, value)].map((edge) => 0.5 + edge / maxMagnitude / 2);
    const isImputed = imputedNames.has(name);
    return createElement(
      "div",
      { className: isImputed ? "chart-row imputed" : "chart-row" },
      createElement("span", {}, label, isImputed ? createElement("small", {}, " (not known)") : ""),
      createElement("div", { className: "axis", ariaHidden: true }, createMark(value < 0 ? "negative" : "positive", start, end)),
      createElement("span", {}, formatSigned(value)),
    );
  });
  return [createElement("div", { className: "chart-row" }, createElement("span"), legend), ...rows];
}

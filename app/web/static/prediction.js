// One prediction, as text and charts.
import { createElement, getById } from "./dom.js";
import { formatDistinctProbabilities, formatNumber, formatPoints, formatProbability, formatSigned } from "./format.js";

export function markPredictionStale() {
  getById("result").ariaBusy = getById("brief-result").ariaBusy = true;
}

export function clearPrediction(reason = "") {
  getById("result").ariaBusy = getById("brief-result").ariaBusy = false;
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
  const brief = [createElement("b", {}, result.prediction), ` · the chance of “${className}” is ${probability}`];
  getById("brief-result").append(createElement("span", {}, ...brief));
  const classNames = model.positive === null ? model.classes : [model.positive];
  getById("bars").replaceChildren(...classNames.map((name) => createProbabilityBar(name, result)));
  showPoints(model, result);
  getById("warnings").replaceChildren(...result.warnings.map((warning) => createWarning(model, warning)));
  const reference = Object.keys(model.histograms).length ? "an average case" : "the model’s baseline"; // Without data, no average is known.
  getById("contributions-guide").textContent = `Against ${reference}, in log-odds.`;
  getById("contributions").replaceChildren(...createContributionRows(model, result));
}

function showPoints({ points: scale }, { points, reasons = [], adverse }) {
  getById("scorecard").hidden = !scale;
  if (!scale) return;
  const [base, odds, doubling] = [scale.base, scale.odds, scale.doubling].map(formatNumber);
  getById("points").textContent = `${formatPoints(points)} points`;
  getById("points-scale").textContent = `${base} points are odds of ${odds} to 1 against “${adverse}”, and ${doubling} more double those odds.`;
  getById("reasons-title").textContent = reasons.length ? `What most raises the chance of “${adverse}”:` : "";
  getById("reasons").replaceChildren(...reasons.map(({ reason }) => createElement("li", { dir: "auto" }, reason)));
}

function describeDecision(model, { prediction, probabilities, intervals, threshold }) {
  const className = model.positive ?? prediction;
  const [chance, limit] = formatDistinctProbabilities(probabilities[className], threshold ?? probabilities[className]);
  const opening = `The chance of “${className}” is ${chance}`;
  if (threshold === null) return `${opening}, the highest of the ${model.classes.length} classes.`;
  const [low, high] = intervals[className] ?? [];
  const comparison = prediction === className ? "reaches" : "is below";
  const caution = low < threshold && threshold <= high ? " It is a close call: the interval spans the threshold." : "";
  return `${opening}, which ${comparison} the threshold of ${limit}.${caution}`;
}

/** A mark from `start` to `end`, which are fractions of its parent's width. */
function createMark(className, start, end = start) {
  return createElement("span", { className, style: `--start: ${start}; --end: ${end}` });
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

/** The service's message starts with the field's name, which gives way to its label. */
function createWarning(model, { field, msg }) {
  const { label } = model.features.find(({ name }) => name === field);
  return createElement("li", { className: "notice warning" }, createElement("bdi", {}, label), msg.slice(field.length));
}

/** Returns nodes in which `name` may wrap after an underscore, or between the words of camel case. */
function allowBreaks(name) {
  return name.split(/(?<=_)|(?<=[a-z])(?=[A-Z])/).flatMap((part) => [createElement("wbr"), part]).slice(1);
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
      createElement("span", {}, ...allowBreaks(label), isImputed ? createElement("small", {}, " (not known)") : ""),
      createElement("div", { className: "axis", ariaHidden: true }, createMark(value < 0 ? "negative" : "positive", start, end)),
      createElement("span", {}, formatSigned(value)),
    );
  });
  return [createElement("div", { className: "chart-row" }, createElement("span"), legend), ...rows];
}

// The effect of each field and interaction on the log-odds, in order of importance.
import { createLinearAxis, createMark, createOrdinalAxis, Plot } from "./charts.js";
import { createElement, getById, renderLimited } from "./dom.js";
import { formatLevel, formatNumber, formatPercent, formatSigned } from "./format.js";

const INITIAL_CARD_COUNT = 12;
const INITIAL_LEVEL_COUNT = 6;
const DENSITY_HEIGHT = 0.16; // as a fraction of the plot
const MIN_BIN_WIDTH = 0.02;

export function showEffects(model) {
  const [referenceClass, ...classNames] = model.classes;
  const select = getById("effects-class");
  select.replaceChildren(...classNames.map((name) => new Option(`${name} against ${referenceClass}`, name)));
  select.onchange = () => showClassEffects(model, select.value);
  getById("effects-class-label").hidden = classNames.length === 1;
  showClassEffects(model, classNames[0]);
}

function showClassEffects(model, className) {
  const effects = model.effects.filter((effect) => effect.class === className);
  const [fieldEffects, interactions] = [1, 2].map((count) => effects.filter(({ fields }) => fields.length === count));
  getById("effects-guide").textContent = [
    `How each field moves the prediction, the most important first. Above 0 is towards “${className}”, and below is`,
    `towards “${model.classes[0]}”. The scale is log-odds: +0.7 doubles the odds.`,
    effects[0]?.low ? "Light blue is the 95% interval." : "",
    Object.keys(model.histograms).length ? "Grey shows where the training rows lie." : "",
  ].join(" ");
  // One scale for all the fields, so that a weak effect looks weak.
  const range = computeRange(fieldEffects);
  renderLimited(getById("field-effects"), fieldEffects, INITIAL_CARD_COUNT, (effect) => createFieldCard(model, effect, range));
  renderLimited(getById("interaction-effects"), interactions, INITIAL_CARD_COUNT, (effect) => createInteractionCard(model, effect));
  getById("interactions").hidden = !interactions.length;
}

function computeRange(effects) {
  const values = effects.flatMap((effect) => effect.log_odds);
  const [min, max] = [values.reduce((a, b) => Math.min(a, b), -0.5), values.reduce((a, b) => Math.max(a, b), 0.5)];
  return [min - 0.25 * (max - min), max + 0.15 * (max - min)];
}

const findFeature = (model, fieldName) => model.features.find(({ name }) => name === fieldName);
const formatTitle = ({ label, unit }) => (unit && !label.includes(unit) ? `${label} (${unit})` : label);
const formatValue = (value) => (typeof value === "number" ? formatNumber(value) : formatLevel(value));

function createCard(title, ...children) {
  return createElement("figure", { className: "panel" }, createElement("figcaption", {}, title), ...children);
}

function createFieldCard(model, effect, range) {
  const feature = findFeature(model, effect.fields[0]);
  const histogram = model.histograms[feature.name];
  const points = effect.values[0].map((value, index) => ({
    value,
    logOdds: effect.log_odds[index],
    low: effect.low?.[index],
    high: effect.high?.[index],
  }));
  if (feature.type !== "number") return createCard(feature.label, createLevelChart(feature, points, histogram, range));
  const missing = points.find(({ value }) => value === null);
  const notes = [describeSlope(model, effect, feature), missing && `When not known: ${formatEstimate(missing)}.`];
  const plot = createCurvePlot(feature, points.filter((point) => point !== missing), histogram, range);
  return createCard(formatTitle(feature), plot, createElement("p", { className: "muted" }, notes.filter(Boolean).join(" ")));
}

function formatEstimate({ logOdds, low, high }) {
  return formatSigned(logOdds) + (low === undefined ? "" : ` (${formatSigned(low)} to ${formatSigned(high)})`);
}

/** The odds ratio of a straight line, for a step that suits the field's range. */
function describeSlope(model, effect, feature) {
  const coefficient = model.coefficients.find((each) => each.term === feature.name && each.class === effect.class);
  if (!effect.is_linear || !coefficient) return "";
  const values = effect.values[0].filter((value) => value !== null);
  const span = values.at(-1) - values[0] || 1;
  const step = Math.max(feature.whole || Number.isInteger(span) ? 1 : 0, 10 ** Math.floor(Math.log10(span / 3)));
  const formatRatio = (slope) => formatNumber(Number(Math.exp(slope * step).toPrecision(3)));
  const { estimate, standard_error: standardError } = coefficient;
  const interval = standardError === null ? "" : ` (${[-1.96, 1.96].map((z) => formatRatio(estimate + z * standardError)).join(" to ")})`;
  const interacts = model.effects.some(({ fields }) => fields.length > 1 && fields.includes(feature.name));
  return `Each ${formatNumber(step)} more multiplies the odds by ${formatRatio(estimate)}${interval}${interacts ? ", apart from the combinations below" : ""}.`;
}

function createCurvePlot(feature, points, histogram, range) {
  const xValues = points.map(({ value }) => value);
  const [first, last] = [points[0], points.at(-1)].map((point) => `${formatSigned(point.logOdds)} at ${formatNumber(point.value)}`);
  const xAxis = createLinearAxis([xValues[0], xValues.at(-1)]);
  const plot = new Plot(`${feature.label}: from ${first} to ${last}`, xAxis, createLinearAxis(range));
  if (histogram) addDensity(plot, histogram);
  plot.addHorizontalLine("reference", 0);
  if (points[0].low !== undefined) plot.addBand(xValues, points.map(({ low }) => low), points.map(({ high }) => high));
  plot.addLine("curve", points.map(({ value, logOdds }) => [value, logOdds]));
  return plot.element;
}

/** The bins are quantiles, so their heights are shares divided by widths. A bin ends at its edge. */
function addDensity(plot, { edges, shares }) {
  const [{ min, max }, yAxis] = [plot.xAxis, plot.yAxis];
  const minWidth = MIN_BIN_WIDTH * (max - min);
  // Where the values seem to be integers, each bar is centred on the ones that it counts.
  const isDiscrete = max - min > 1 && [min, ...edges, max].every(Number.isInteger);
  const bounds = isDiscrete ? [min - 1, ...edges, max].map((edge) => edge + 0.5) : [min, ...edges, max];
  const bins = bounds.slice(0, -1).map((start, index) => {
    const width = Math.max(bounds[index + 1] - start, minWidth);
    return { start: Math.min(start, max - minWidth), width, share: shares[index], density: shares[index] / width };
  });
  const scale = (DENSITY_HEIGHT * (yAxis.max - yAxis.min)) / Math.max(...bins.map(({ density }) => density));
  for (const { start, width, share, density } of bins) {
    const tooltip = `${formatPercent(share)} of the training rows`;
    plot.addRectangle("density", [start, yAxis.min], [start + width, yAxis.min + density * scale], tooltip);
  }
}

function createLevelChart(feature, points, histogram, [min, max]) {
  const scale = (logOdds) => (logOdds - min) / (max - min);
  const createRow = (point) => {
    // A histogram ends with the shares of the pooled level and of missing values.
    const levelIndex = feature.levels.indexOf(point.value);
    const share = histogram?.shares.at(levelIndex >= 0 ? levelIndex : point.value === null ? -1 : -2);
    const axis = createElement("div", { className: "axis", title: formatEstimate(point) });
    axis.style.setProperty("--origin", scale(0));
    if (point.low !== undefined) axis.append(createMark("interval", scale(point.low), scale(point.high)));
    axis.append(createMark("point", scale(point.logOdds)));
    const label = createElement("span", {}, createElement("bdi", {}, formatValue(point.value)));
    if (share !== undefined) label.append(createElement("small", {}, `${formatPercent(share)} of rows`));
    return createElement("div", { className: "chart-row" }, label, axis, createElement("span", {}, formatSigned(point.logOdds)));
  };
  const chart = createElement("div", { className: "levels" });
  renderLimited(chart, points.toSorted((a, b) => Math.abs(b.logOdds) - Math.abs(a.logOdds)), INITIAL_LEVEL_COUNT, createRow);
  return chart;
}

function createInteractionCard(model, effect) {
  const features = effect.fields.map((name) => findFeature(model, name));
  // Level names fit best on the vertical axis.
  const [xIndex, yIndex] = features[0].type === "number" ? [0, 1] : [1, 0];
  const [x, y] = [xIndex, yIndex].map((index) => createCellAxis(features[index], effect.values[index], index === xIndex ? 6 : 14));
  const title = features.map(({ label }) => label).join(" × ");
  const plot = new Plot(title, x.axis, y.axis, { xTitle: formatTitle(features[xIndex]), yTitle: formatTitle(features[yIndex]) });
  const maxMagnitude = Math.max(0.01, ...effect.log_odds.map(Math.abs));
  for (const column of x.cells) {
    for (const row of y.cells) {
      const [first, second] = xIndex === 0 ? [column, row] : [row, column];
      const logOdds = effect.log_odds[first.index * effect.values[1].length + second.index];
      const tooltip = `${formatValue(first.value)}, ${formatValue(second.value)}: ${formatSigned(logOdds)}`;
      const className = logOdds < 0 ? "cell negative" : "cell positive";
      const cell = plot.addRectangle(className, [column.start, row.start], [column.end, row.end], tooltip);
      cell.style.setProperty("--strength", Math.abs(logOdds) / maxMagnitude);
    }
  }
  const legend = [formatSigned(-maxMagnitude), createElement("span", { className: "gradient" }), formatSigned(maxMagnitude)];
  return createCard(title, plot.element, createElement("p", { className: "legend muted" }, ...legend));
}

/** An axis of a heat map, and the extent of each value's cell on it. */
function createCellAxis(feature, values, maxTickCount) {
  const indexed = values.map((value, index) => ({ value, index }));
  if (feature.type !== "number") {
    const cells = indexed.map((cell) => ({ ...cell, start: cell.index - 0.5, end: cell.index + 0.5 }));
    return { axis: createOrdinalAxis(values.map(formatValue), maxTickCount), cells };
  }
  const numbers = indexed.filter(({ value }) => value !== null);
  const cells = numbers.map((cell, position) => ({
    ...cell,
    start: (cell.value + (numbers[position - 1] ?? cell).value) / 2,
    end: (cell.value + (numbers[position + 1] ?? cell).value) / 2,
  }));
  return { axis: createLinearAxis([numbers[0].value, numbers.at(-1).value]), cells };
}

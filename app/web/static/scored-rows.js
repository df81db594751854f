// A summary and preview of a scored CSV file.
import { createElement, createTable, getById } from "./dom.js";
import { formatCount, formatInteger, formatPoints, formatProbability } from "./format.js";

const MAX_PREVIEW_ROW_COUNT = 8;
const MAX_FAILED_ROW_COUNT = 50;
// The header ends with these two columns, and the character between them is the delimiter.
const HEADER_END_PATTERN = /warnings(?:_\d+)?(.)error(?:_\d+)?\r?\n/;

/** Shows the counts and the first rows of `csv`, and returns a sentence with the totals. */
export function showScoredRows(model, csv) {
  const records = parseCsv(csv, csv.match(HEADER_END_PATTERN)[1]);
  const header = records.next().value;
  const { inputCount, parseResult } = createResultParser(model, header);
  const classCounts = new Map(model.classes.map((name) => [name, 0]));
  const [previewRows, failedRows] = [[], []];
  let [rowCount, failedCount, warningCount] = [0, 0, 0];
  for (const record of records) {
    const [warnings, error] = record.slice(-2);
    rowCount += 1;
    if (error) {
      if (++failedCount <= MAX_FAILED_ROW_COUNT) failedRows.push([rowCount, error, ...record.slice(0, inputCount)]);
      continue;
    }
    const result = parseResult(record);
    classCounts.set(result.prediction, classCounts.get(result.prediction) + 1);
    if (warnings) warningCount += 1;
    if (previewRows.length < MAX_PREVIEW_ROW_COUNT) {
      previewRows.push([rowCount, ...formatResult(result), ...record.slice(0, inputCount), warnings]);
    }
  }

  const tiles = [...classCounts].map(([name, count]) => createTile(count, name));
  getById("counts").replaceChildren(...tiles, failedCount ? createTile(failedCount, "not scored", "error") : "");
  const inputHeader = header.slice(0, inputCount);
  const probabilityTitle = model.positive === null ? "Chance" : `Chance of ${model.positive}`;
  const resultHeader = ["Prediction", probabilityTitle, "95% interval", ...(model.points ? ["Points"] : [])];
  showTable("first-rows", "The first rows", ["Row", ...resultHeader, ...inputHeader, "Warnings"], previewRows);
  const truncation = failedCount > MAX_FAILED_ROW_COUNT ? ` (the first ${MAX_FAILED_ROW_COUNT}; the download has all)` : "";
  showTable("failed-rows", `Rows that were not scored${truncation}`, ["Row", "Why", ...inputHeader], failedRows);
  getById("scored").hidden = false;
  const warningSummary = warningCount ? `, ${formatInteger(warningCount)} with a warning` : "";
  return `scored ${formatInteger(rowCount - failedCount)} of ${formatCount(rowCount, "row")}${warningSummary}.`;
}

/** The records of CSV as the service writes it. */
function* parseCsv(text, delimiter) {
  const escaped = `\\u${delimiter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const cellPattern = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^${escaped}\\r\\n]*))(${escaped}|\\r?\\n)`, "gy");
  let record = [];
  for (const [, quoted, unquoted, terminator] of text.matchAll(cellPattern)) {
    record.push(quoted?.replaceAll('""', '"') ?? unquoted);
    if (terminator !== delimiter) {
      yield record;
      record = [];
    }
  }
}

/** The input's columns are followed by the prediction, the probabilities, any intervals, and any points. */
function createResultParser({ classes, positive, points }, header) {
  const inputCount = header.findLastIndex((name) => /^prediction(_\d+)?$/.test(name));
  const hasIntervals = header[inputCount + 1 + classes.length].startsWith("low_");
  const parseResult = (record) => {
    const [cell, ...cells] = record.slice(inputCount, -2);
    const prediction = classes.includes(cell) ? cell : cell.slice(1); // A class such as =yes is written as '=yes.
    const numbers = cells.map((text) => Number(text.replace(",", ".")));
    const classIndex = classes.indexOf(positive ?? prediction);
    const intervalIndex = classes.length + (positive === null ? 2 * classIndex : 0);
    const interval = hasIntervals ? numbers.slice(intervalIndex, intervalIndex + 2) : [];
    return { prediction, probability: numbers[classIndex], interval, points: points && numbers[classes.length + interval.length] };
  };
  return { inputCount, parseResult };
}

function formatResult({ prediction, probability, interval, points }) {
  const cells = [prediction, formatProbability(probability), interval.map(formatProbability).join(" to ") || "–"];
  return points === null ? cells : [...cells, formatPoints(points)];
}

function createTile(count, label, className = "") {
  return createElement("li", { className }, createElement("b", {}, formatInteger(count)), " ", createElement("bdi", {}, label));
}

function showTable(id, title, header, rows) {
  getById(id).replaceChildren(...(rows.length ? [createElement("h3", {}, title), createTable(title, header, rows)] : []));
}

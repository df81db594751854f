// The monitoring view: fetching the report, and uploading outcomes.
import { createSignalSource, fetchJson } from "./api.js";
import { createElement, getById } from "./dom.js";
import { renderError } from "./errors.js";
import { createUploadRequest, watchFileInput } from "./files.js";
import { formatCount, formatList } from "./format.js";
import { state } from "./models.js";
import { createReport } from "./monitor-report.js";

const renewSignal = createSignalSource();
let model;

export function showMonitor(newModel) {
  getById("monitor-disabled").hidden = state.hasPredictionLog;
  getById("monitor-enabled").hidden = !state.hasPredictionLog;
  if (!state.hasPredictionLog) return;
  if (newModel !== model) resetControls(newModel);
  model = newModel;
  loadReport();
}

function resetControls({ classes, version, versions }) {
  const options = versions.filter((each) => each !== version).map((each) => new Option(`version ${each}`, each));
  getById("monitor-options").elements.against.replaceChildren(new Option("no other version", ""), ...options);
  getById("against-label").hidden = !options.length;
  getById("outcome-columns").textContent = `It needs two columns: id, as in the scored rows, and outcome (${formatList(classes)}).`;
  getById("outcomes-status").replaceChildren();
}

async function loadReport() {
  const signal = renewSignal();
  const query = new URLSearchParams([...new FormData(getById("monitor-options"))].filter(([, value]) => value));
  getById("monitor-status").replaceChildren("Reading the prediction log…");
  getById("monitor-report").replaceChildren();
  try {
    const result = await fetchJson(`models/${model.name}/monitor?${query}`, { signal });
    getById("monitor-report").replaceChildren(...createReport(model, result));
    getById("monitor-status").replaceChildren();
  } catch (error) {
    if (!signal.aborted) getById("monitor-status").replaceChildren(renderError(error, loadReport, formatOption));
  }
}

function formatOption({ name }) {
  return `“${{ since: "From", until: "To", against: "Compare with" }[name] ?? name}”`;
}

async function uploadOutcomes(file) {
  const [{ name }, status] = [model, getById("outcomes-status")];
  status.replaceChildren(`Sending ${file.name}…`);
  try {
    const { stored, failed, errors } = await fetchJson(`models/${name}/outcomes`, await createUploadRequest(file));
    status.replaceChildren(`${file.name}: stored ${formatCount(stored, "outcome")} for ${name}.`);
    if (failed) status.append(createElement("span", { className: "error" }, [`\n${formatCount(failed, "row")} failed.`, ...errors].join("\n")));
    loadReport();
  } catch (error) {
    status.replaceChildren(renderError(error, () => uploadOutcomes(file)));
  }
}

getById("monitor-options").onchange = loadReport;
getById("monitor-options").onsubmit = (event) => {
  event.preventDefault();
  loadReport();
};
watchFileInput(getById("outcomes-file"), uploadOutcomes);

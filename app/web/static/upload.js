// Scoring a file: reading its layout, settling its columns, then sending it to the batch route.
import { createSignalSource, fetchJson, sendRequest } from "./api.js";
import { buildColumnQuery, forgetColumnChoices, hideColumns, saveColumnChoices, showColumns } from "./columns.js";
import { createButton, createElement, getById } from "./dom.js";
import { renderError, renderMessage } from "./errors.js";
import { createUploadRequest, saveFile, watchFileInput } from "./files.js";
import { formatList } from "./format.js";
import { refreshModels } from "./models.js";
import { showScoredRows } from "./scored-rows.js";

const XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
const renewSignal = createSignalSource();
let model, file;

/** `previous` is the version of the same model that `newModel` replaces, if any. Its results are withdrawn. */
export function setUploadModel(newModel, previous) {
  model = newModel;
  getById("required-columns").textContent = `It needs the columns: ${formatList(model.features.map(({ label }) => label))}`;
  if (!previous) file = null;
  resetResults();
  getById("reading").hidden = getById("sheet-form").hidden = true;
  if (file) showStatus("The model has changed, so the earlier results are withdrawn. ", createButton(`Score ${file.name} again`, scoreFile));
}

function showStatus(...nodes) {
  getById("file-status").replaceChildren(...nodes);
}

/** Returns the signal for the next requests, and aborts any in progress. */
function resetResults() {
  showStatus();
  hideColumns();
  getById("file-notes").replaceChildren();
  getById("scored").hidden = true;
  return renewSignal();
}

async function selectFile(newFile) {
  // Before `file` is set, so that a new version withdraws nothing. If this fails, so does scoring, which reports it.
  file = null;
  await refreshModels().catch(() => {});
  file = newFile;
  getById("options").reset();
  getById("sheet").replaceChildren();
  getById("sheet-form").hidden = true;
  forgetColumnChoices();
  scoreFile();
}

async function scoreFile() {
  const signal = resetResults();
  showStatus(`Scoring ${file.name}…`);
  getById("reading").hidden = false;
  try {
    const request = { ...(await createUploadRequest(file)), signal };
    const layout = await fetchJson(`models/${model.name}/layout?${buildReadingQuery()}`, request);
    showSheets(layout);
    showNotes(layout);
    const columns = showColumns(model, layout);
    if (!columns) return showStatus(`Check which column of ${file.name} holds each field.`);
    const query = new URLSearchParams([...buildReadingQuery(), ...buildColumnQuery(layout, columns), ["dialect", "input"]]);
    const path = `predict/${model.name}/batch?${query}`;
    const fetchScored = async (suffix, type) => (await sendRequest(path + suffix, { ...request, headers: { Accept: type, "X-Option-Syntax": "page" } })).blob();
    const csv = await fetchScored("", "text/csv");
    const text = await csv.text();
    signal.throwIfAborted();
    showStatus(`${file.name}: ${showScoredRows(model, text)}`);
    enableDownload("csv", () => csv, signal);
    enableDownload("xlsx", () => fetchScored("&monitored=false", XLSX), signal); // The monitor has counted these rows.
  } catch (error) {
    if (!signal.aborted) showFailure(error, scoreFile);
  }
}

/** The version is pinned, so that the layout, the results and the downloads all belong to one. */
function buildReadingQuery() {
  const entries = [["version", model.version], ["sheet", getById("sheet").value], ...new FormData(getById("options"))];
  return new URLSearchParams(entries.filter(([, value]) => value));
}

function enableDownload(extension, getContent, signal) {
  const button = getById(`download-${extension}`);
  const download = async () => {
    button.disabled = true;
    try {
      await refreshModels(); // Loading another version aborts `signal`.
      const content = await getContent();
      if (!signal.aborted) saveFile(content, `${file.name.replace(/\.\w+$/, "")}-${model.name}-${model.version}.${extension}`);
    } catch (error) {
      if (!signal.aborted) showFailure(error, download);
    } finally {
      button.disabled = false;
    }
  };
  button.onclick = download;
}

function showSheets({ sheet, sheets }) {
  const options = sheets.map((name) => new Option(name, name, false, name === sheet));
  getById("sheet").replaceChildren(...(sheet ? [] : [new Option("Choose…", "")]), ...options);
  getById("sheet-form").hidden = sheets.length < 2;
}

function showNotes({ notes, columns }) {
  const messages = notes.map((note) => renderMessage(note, renderOption));
  if (columns[0].header === null) messages.push("The file has no header row, so its columns go by position.");
  getById("file-notes").replaceChildren(...messages.map((message) => createElement("li", {}, message)));
}

function showFailure(error, retry) {
  const context = error.problems?.[0].ctx;
  if (context?.sheets) showSheets(context);
  showStatus(renderError(error, retry, renderOption));
}

/** A button for the option's control. It applies `value` if there is one, and otherwise focuses the control. */
function renderOption({ name, value }) {
  if (name === "sheet") return "the “Sheet” list";
  const control = getById("options").elements[name];
  if (!control) return "the column choices";
  const label = control.labels[0].firstElementChild.textContent;
  const isApplicable = value !== null && name !== "columns"; // The value of `columns` is only a placeholder.
  return createButton(isApplicable ? `${label}: ${value}` : label, () => {
    getById("reading").open = true;
    if (!isApplicable) return control.focus();
    control.value = value;
    scoreFile();
  });
}

watchFileInput(getById("file"), selectFile);
getById("sheet").onchange = scoreFile;
getById("options").onsubmit = (event) => {
  event.preventDefault();
  scoreFile();
};
getById("mapping").onsubmit = (event) => {
  event.preventDefault();
  if (saveColumnChoices()) scoreFile();
};

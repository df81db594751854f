// Predicting the row in the form whenever it changes.
import { BASE_URL, createSignalSource, fetchJson } from "./api.js";
import { getById } from "./dom.js";
import { renderError } from "./errors.js";
import { buildForm, readRow, showFieldErrors } from "./form.js";
import { getKey } from "./key.js";
import { buildReasonsQuery, loadModel } from "./models.js";
import { clearPrediction, markPredictionStale, showPrediction } from "./prediction.js";

const renewSignal = createSignalSource();
let model;

/** `previous` is the version of the same model that `newModel` replaces, if any. Its inputs are kept. */
export function setFormModel(newModel, previous) {
  model = newModel;
  fillForm({ keepsInputs: Boolean(previous) });
}

function fillForm({ keepsInputs }) {
  buildForm(model, keepsInputs);
  clearPrediction();
  predictRow();
}

async function predictRow() {
  const [body, signal] = [JSON.stringify(readRow(model)), renewSignal()];
  markPredictionStale();
  showCurlCommand(body);
  try {
    // Like the curl command, this pins no version. Loading another version aborts `signal` and predicts again.
    // The rows are hypothetical, so the monitor must not count them.
    const path = `predict/${model.name}?explain=true&monitored=false${buildReasonsQuery(model)}`;
    const prediction = await fetchJson(path, { method: "POST", body, signal });
    if (prediction.version !== model.version) {
      await loadModel(model.name);
      return signal.aborted || predictRow();
    }
    showPrediction(model, prediction);
    showFieldErrors(model, []);
  } catch (error) {
    if (signal.aborted) return;
    const hasFieldErrors = showFieldErrors(model, error.problems ?? []);
    if (hasFieldErrors) clearPrediction("No prediction yet: correct the marked fields.");
    else clearPrediction(renderError(error, predictRow, { isRepeatable: true }));
  }
}

function showCurlCommand(body) {
  const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const lines = [`curl ${quoteForShell(new URL(`predict/${model.name}`, BASE_URL).href)}`];
  if (getKey()) lines.push('-H "X-API-Key: $API_KEY"');
  lines.push("-H 'Content-Type: application/json'", `-d ${quoteForShell(body)}`);
  getById("curl").textContent = lines.join(" \\\n  ");
  getById("copy").textContent = "Copy";
}

async function copyCurlCommand() {
  getSelection().selectAllChildren(getById("curl"));
  // Browsers expose the clipboard only to https and localhost. Elsewhere the command stays selected.
  await navigator.clipboard?.writeText(getById("curl").textContent);
  getById("copy").textContent = navigator.clipboard ? "Copied" : "Selected: now copy it";
}

getById("form").oninput = predictRow;
// The page's scroll padding keeps the focused input clear of the pinned result.
getById("form").addEventListener("focusin", ({ target }) => target.id && target.scrollIntoView({ block: "nearest" }));
getById("form").onsubmit = (event) => event.preventDefault();
getById("reset").onclick = () => fillForm({ keepsInputs: false });
getById("copy").onclick = copyCurlCommand;

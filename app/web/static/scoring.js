// Scoring a file with the batch route, and downloading the result.
import { sendRequest } from "./api.js";
import { createButton, getById } from "./dom.js";
import { saveFile } from "./files.js";
import { formatList } from "./format.js";
import { buildReasonsQuery, refreshModels } from "./models.js";
import { showScoredRows } from "./scored-rows.js";
import { FileUpload } from "./upload.js";

const XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
let model;

// The version is pinned, so that the layout, the results and the downloads all belong to one.
const upload = new FileUpload(getById("scoring-upload"), {
  idPrefix: "",
  prompt: "Drop a CSV, Excel or Parquet file here, or choose one",
  confirmText: "Score with these columns",
  getLayoutPath: () => `models/${model.name}/layout?version=${model.version}`,
  getFields: () => model.features,
  submit: scoreFile,
  onWithdraw: () => (getById("scored").hidden = true),
});

/** `previous` is the version of the same model that `newModel` replaces, if any. Its results are withdrawn. */
export function setScoringModel(newModel, previous) {
  model = newModel;
  const file = previous && upload.file;
  upload.reset(`It needs the columns: ${formatList(model.features.map(({ label }) => label))}`, file);
  if (!file) return;
  const button = createButton(`Score ${file.name} again`, () => upload.send());
  upload.showStatus("The model has changed, so the earlier results are withdrawn. ", button);
}

async function scoreFile(query, request) {
  const path = `predict/${model.name}/batch?version=${model.version}&dialect=input&${query}${buildReasonsQuery(model)}`;
  const fetchScored = async (suffix, type) => (await sendRequest(path + suffix, { ...request, headers: { Accept: type } })).blob();
  const csv = await fetchScored("", "text/csv");
  const text = await csv.text();
  request.signal.throwIfAborted();
  enableDownload("csv", () => csv, request.signal);
  enableDownload("xlsx", () => fetchScored("&monitored=false", XLSX), request.signal); // The monitor has counted these rows.
  return [showScoredRows(model, text)];
}

function enableDownload(extension, getContent, signal) {
  const button = getById(`download-${extension}`);
  const download = async () => {
    button.disabled = true;
    try {
      await refreshModels(); // Loading another version aborts `signal`.
      const content = await getContent();
      if (signal.aborted) return;
      saveFile(content, `${upload.file.name.replace(/\.\w+$/, "")}-${model.name}-${model.version}.${extension}`);
      upload.showResult();
    } catch (error) {
      if (!signal.aborted) upload.showFailure(error, download);
    } finally {
      button.disabled = false;
    }
  };
  button.onclick = download;
}

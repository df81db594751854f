// The monitoring view: the monitor's report, and the versions that it can be compared with.
import { fetchJson } from "./api.js";
import { getById } from "./dom.js";
import { formatTime } from "./format.js";
import { modelEvents, state } from "./models.js";
import { setOutcomesModel } from "./outcomes.js";
import { ReportView } from "./report.js";

const form = getById("monitor-options");
const report = new ReportView(getById("monitor-report"), getById("monitor-status"), formatOption);
let model;

export function showMonitor(newModel) {
  getById("monitor-disabled").hidden = state.hasPredictionLog;
  getById("monitor-enabled").hidden = !state.hasPredictionLog;
  if (!state.hasPredictionLog) return;
  if (newModel !== model) for (const select of form.querySelectorAll("select")) select.replaceChildren();
  if (newModel.name !== model?.name) setOutcomesModel(newModel, loadReport);
  model = newModel;
  loadVersions();
  loadReport();
}

async function loadVersions() {
  const requested = model;
  // If this fails, so does the report, which shows the error.
  const versions = await fetchJson(`models/${model.name}/versions`).catch(() => null);
  if (!versions || requested !== model) return;
  const others = versions.filter(({ version }) => version !== model.version);
  for (const label of form.querySelectorAll(".version")) label.hidden = !others.length;
  setVersionOptions(form.elements.version, "the served one", others);
  setVersionOptions(form.elements.against, "no other version", versions.filter(({ version }) => version !== (form.elements.version.value || model.version)));
}

function setVersionOptions(select, defaultText, versions) {
  const options = [new Option(defaultText, ""), ...versions.map(({ version, trained_at: time }) => new Option(`${formatTime(time)} · ${version}`, version))];
  const joinValues = (each) => Array.from(each, ({ value }) => value).join(" ");
  if (select.length && joinValues(options) === joinValues(select.options)) return; // An open list stays open.
  for (const option of options) option.selected = option.value === select.value;
  select.replaceChildren(...options);
}

function loadReport() {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  report.load(`models/${model.name}/monitor?${query}`, "Reading the prediction log…");
}

function formatOption({ name }) {
  return `“${form.elements[name]?.labels[0].firstChild.textContent.trim() ?? name}”`;
}

form.onchange = ({ target }) => {
  if (target.name === "version") {
    form.elements.against.value = "";
    loadVersions();
  }
  loadReport();
};
form.onsubmit = (event) => {
  event.preventDefault();
  loadReport();
};
modelEvents.addEventListener("refresh", () => form.checkVisibility() && loadVersions());

// Routing by the URL fragment, `#MODEL` or `#MODEL/VIEW`, and the summary of the selected model.
import { setFormModel } from "./case.js";
import { getById } from "./dom.js";
import { showEffects } from "./effects.js";
import { renderError, retryRepeatableRequests } from "./errors.js";
import { formatCount, formatList, formatPercent } from "./format.js";
import { loadModel, modelEvents, refreshModels, state } from "./models.js";
import { showMonitor } from "./monitor.js";
import { setScoringModel } from "./scoring.js";

const POLL_INTERVAL_MS = 5000;
const VIEWS = { predict: () => {}, effects: showEffects, monitor: showMonitor };

function parseFragment() {
  const [name, view] = location.hash.slice(1).split("/");
  return { name, view: Object.hasOwn(VIEWS, view) ? view : "predict" };
}

const formatFragment = (name, view) => (view === "predict" ? `#${name}` : `#${name}/${view}`);

async function navigate() {
  const { name, view } = parseFragment();
  if (name === state.model?.name) return showView();
  // No control of the previous model stays usable under the new name.
  getById("content").hidden = getById("card").hidden = true;
  getById("model-notice").replaceChildren();
  try {
    if (!state.names.includes(name)) await refreshModels();
    if (!name && state.names.length) return location.replace(formatFragment(state.names[0], view));
    getById("model").value = name;
    await loadModel(name);
  } catch (error) {
    if (error.name === "AbortError") return;
    getById("page-error").replaceChildren(renderError(error, navigate, { isRepeatable: true }));
  }
}

function showView() {
  const { view } = parseFragment();
  for (const tab of getById("tabs").children) {
    const isCurrent = tab.dataset.view === view;
    tab.href = formatFragment(state.model.name, tab.dataset.view);
    tab.ariaCurrent = isCurrent ? "page" : null;
    getById(`${tab.dataset.view}-view`).hidden = !isCurrent;
  }
  VIEWS[view](state.model);
}

function showModel({ detail: { model, previous } }) {
  getById("page-error").replaceChildren();
  document.title = `${model.name} · logitserve`;
  getById("description").textContent = model.description;
  getById("performance").textContent = describePerformance(model);
  getById("baseline-warning").hidden = model.beats_baseline !== false;
  getById("card").href = `models/${model.name}/report?version=${model.version}`;
  getById("content").hidden = getById("card").hidden = false;
  if (previous) getById("model-notice").textContent = describeSwitch(model, previous);
  setFormModel(model, previous);
  setScoringModel(model, previous);
  showView();
}

function describeSwitch({ version, features }, previous) {
  const added = features.filter(({ name }) => !previous.features.some((feature) => feature.name === name));
  const request = added.length ? ` Check the fields that it adds: ${formatList(added.map(({ label }) => label))}.` : "";
  return `The service has switched to version ${version}, and so has this page.${request}`;
}

function describePerformance({ metrics, baseline, training, recalibration, positive, version }) {
  if (!training && !recalibration) return `Imported, and not tested on new cases here. Version ${version}.`;
  const { value, low, high } = metrics.accuracy;
  // Accuracy alone flatters a model of a rare class.
  const sensitivity = metrics.sensitivity ? `finds ${formatPercent(metrics.sensitivity.value)} of the “${positive}” cases, and ` : "";
  const origin = recalibration ? `recalibrated on ${formatCount(recalibration.rows, "row")}` : `from ${formatCount(training.rows, "row")}`;
  return (
    `On cases that it was not trained on, it ${sensitivity}is right in ${formatPercent(value)} of all cases ` +
    `(${formatPercent(low)} to ${formatPercent(high)}), where always giving the commonest answer gets ` +
    `${formatPercent(baseline.accuracy)}. Version ${version}, ${origin}.`
  );
}

function showModelNames() {
  const { name } = parseFragment();
  getById("model").replaceChildren(...state.names.map((each) => new Option(each, each)));
  getById("model").value = name;
  getById("chooser").hidden = false;
}

function pollModels() {
  // A failed poll is not reported: the user's next request shows the error, with a retry.
  if (document.hidden || !(state.model || getById("page-error").querySelector(".repeatable"))) return;
  refreshModels().then(() => modelEvents.dispatchEvent(new Event("refresh")), () => {});
}

modelEvents.addEventListener("list", showModelNames);
modelEvents.addEventListener("load", showModel);
modelEvents.addEventListener("remove", navigate);
modelEvents.addEventListener("log", () => state.model && showView());
modelEvents.addEventListener("refresh", retryRepeatableRequests);
getById("model").onchange = ({ target }) => (location.hash = formatFragment(target.value, parseFragment().view));
addEventListener("hashchange", navigate);
addEventListener("visibilitychange", pollModels);
setInterval(pollModels, POLL_INTERVAL_MS);
navigate();

// The served models and the selected one, synchronised with the service.
import { createSignalSource, fetchJson } from "./api.js";

export const state = { names: [], model: null, hasPredictionLog: false };

/**
 * Dispatches `list` when the names change, `log` when the prediction log is turned on or off, `load` for a new model
 * or version, `remove` if it is not served, and `refresh` after each poll that succeeds.
 */
export const modelEvents = new EventTarget();

const REASON_COUNT = 4;
const renewSignal = createSignalSource();

/** A model with points is a scorecard, whose decisions need reasons. */
export const buildReasonsQuery = ({ points, has_reasons: hasReasons }) => (points && hasReasons ? `&reasons=${REASON_COUNT}` : "");

/** Loads the served version of `name`. */
export async function loadModel(name) {
  if (state.model?.name !== name) state.model = null;
  const model = await fetchJson(`models/${encodeURIComponent(name)}`, { signal: renewSignal() });
  const previous = state.model;
  if (previous?.version === model.version) return;
  state.model = model;
  modelEvents.dispatchEvent(new CustomEvent("load", { detail: { model, previous } }));
}

/** Updates the names, and follows a promotion, rollback or removal of the selected model. */
export async function refreshModels() {
  const { models, has_prediction_log: hasPredictionLog } = await fetchJson("models");
  const names = models.map((model) => model.name);
  if (hasPredictionLog !== state.hasPredictionLog) {
    state.hasPredictionLog = hasPredictionLog;
    modelEvents.dispatchEvent(new Event("log"));
  }
  if (names.join() !== state.names.join()) {
    state.names = names;
    modelEvents.dispatchEvent(new Event("list"));
  }
  if (!state.model) return;
  const served = models.find((model) => model.name === state.model.name);
  if (!served) {
    state.model = null;
    modelEvents.dispatchEvent(new Event("remove"));
  } else if (served.version !== state.model.version) {
    await loadModel(served.name);
  }
}

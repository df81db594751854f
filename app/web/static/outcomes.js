// Uploading a file of outcomes.
import { fetchJson } from "./api.js";
import { createElement, getById } from "./dom.js";
import { formatCount, formatList } from "./format.js";
import { FileUpload } from "./upload.js";

const FIELDS = [
  { name: "id", label: "Id" },
  { name: "outcome", label: "Outcome" },
  { name: "predicted_on", label: "Day of the prediction", isOptional: true },
];
let model, onStored;

const upload = new FileUpload(getById("outcomes-upload"), {
  idPrefix: "outcomes-",
  prompt: "Drop a file of outcomes here, or choose one",
  confirmText: "Store with these columns",
  getLayoutPath: () => `models/${model.name}/layout?outcomes=true`,
  getFields: () => FIELDS,
  submit: storeOutcomes,
  otherControls: { predicted_on: getById("predicted-on") },
});

export function setOutcomesModel(newModel, callback) {
  [model, onStored] = [newModel, callback];
  upload.reset(`It needs two columns: id, as in the scored rows, and outcome (${formatList(model.classes)}).`);
}

async function storeOutcomes(query, request) {
  const day = getById("latest-case").checked ? "latest" : getById("predicted-on").value;
  if (day) query.set("predicted_on", day);
  const { name } = model;
  const { stored, unmatched, failed, errors } = await fetchJson(`models/${name}/outcomes?${query}`, request);
  onStored();
  const problems = [
    ...(unmatched ? [`${formatCount(unmatched, "outcome")} matched no logged prediction. Check the ids, and the day.`] : []),
    ...(failed ? [`${formatCount(failed, "row")} failed.`, ...errors] : []),
  ];
  const details = createElement("span", { className: "error" }, problems.map((text) => `\n${text}`).join(""));
  return [`stored ${formatCount(stored, "outcome")} for ${name}.`, details];
}

getById("latest-case").onchange = ({ target }) => (getById("predicted-on").disabled = target.checked);

// The effects view, which is a section of the model card.
import { getById } from "./dom.js";
import { ReportView } from "./report.js";

const report = new ReportView(getById("effects-report"), getById("effects-status"));
let shownModel;

export function showEffects(model) {
  if (model !== shownModel) report.load(`models/${model.name}/effects?version=${model.version}`, "Drawing the effects…");
  shownModel = model;
}

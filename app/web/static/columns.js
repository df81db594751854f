// Which column of a file holds each field: the service's matches, overridden by the user's choices.
import { createElement, getById } from "./dom.js";
import { formatList } from "./format.js";

const ABSENT = "absent";

/** By field name, `ABSENT` or `{index, header}`. They outlive a re-read, whose columns may differ. */
const choices = new Map();
let shownLayout;

export const forgetColumnChoices = () => choices.clear();

export function hideColumns() {
  getById("mapping-details").hidden = true;
}

/** Shows the form. Returns each field's column index or `ABSENT`, or null if the user has yet to choose one. */
export function showColumns(model, layout) {
  shownLayout = layout;
  const columns = new Map(model.features.map(({ name }) => [name, findChoice(layout, name) ?? layout.matches[name]]));
  const indices = [...columns.values()].filter((index) => index !== ABSENT);
  const isComplete = !indices.includes(undefined) && new Set(indices).size === indices.length;
  const details = getById("mapping-details");
  // The form has an option for each pair of a field and a column, so it is built only once it is opened.
  getById("mapping-fields").replaceChildren();
  details.ontoggle = () => details.open && !getById("mapping-fields").hasChildNodes() && buildForm(model, layout, columns);
  getById("mapping-summary").textContent = isComplete ? summarizeColumns(model, layout, columns) : "Columns";
  Object.assign(details, { hidden: false, open: !isComplete });
  details.ontoggle();
  return isComplete ? columns : null;
}

function buildForm(model, layout, columns) {
  const optionLabels = layout.columns.map(({ examples }, index) => `${formatColumn(layout, index)}: ${examples.join(" · ")}`);
  const isSettled = ({ name }) => columns.get(name) !== undefined;
  const selects = model.features
    .toSorted((a, b) => isSettled(a) - isSettled(b))
    .map((feature) => createSelect(feature, optionLabels, columns.get(feature.name) ?? layout.suggestions[feature.name]));
  getById("mapping-fields").replaceChildren(...selects);
}

/** Stores the form's selections, and returns whether each field has a column of its own. */
export function saveColumnChoices() {
  const selects = [...getById("mapping").querySelectorAll("select")];
  const repeated = selects.find((select, index) => select.value !== ABSENT && selects.findIndex(({ value }) => value === select.value) < index);
  if (repeated) {
    repeated.setCustomValidity("Another field uses this column.");
    return repeated.reportValidity();
  }
  for (const { name, value } of selects) {
    choices.set(name, value === ABSENT ? ABSENT : { index: Number(value), header: shownLayout.columns[value].header });
  }
  return true;
}

/** The `map` and `absent` parameters that give `columns`. */
export function buildColumnQuery(layout, columns) {
  const changed = [...columns].filter(([name, index]) => index !== layout.matches[name]);
  // Without a header, naming one column stops the others from being matched by position.
  const entries = changed.length && layout.columns[0].header === null ? [...columns] : changed;
  return entries.map(([name, index]) => {
    if (index === ABSENT) return ["absent", name];
    // A name also helps the service to find the header row.
    return ["map", `${hasUniqueHeader(layout, index) ? layout.columns[index].header : `#${index + 1}`}=${name}`];
  });
}

function findIndices(layout, header) {
  return [...layout.columns.keys()].filter((index) => layout.columns[index].header === header);
}

function hasUniqueHeader(layout, index) {
  const { header } = layout.columns[index];
  return Boolean(header) && findIndices(layout, header).length === 1;
}

/** Undefined if the user chose none, or the file no longer has that column. */
function findChoice(layout, name) {
  const choice = choices.get(name);
  if (choice === undefined || choice === ABSENT) return choice;
  const indices = findIndices(layout, choice.header);
  return indices.length === 1 ? indices[0] : indices.find((index) => index === choice.index);
}

function formatColumn(layout, index) {
  const { header } = layout.columns[index];
  if (!header) return `column ${index + 1}`;
  return hasUniqueHeader(layout, index) ? `“${header}”` : `“${header}” (column ${index + 1})`;
}

function summarizeColumns(model, layout, columns) {
  const descriptions = model.features.flatMap(({ name, label }) => {
    const index = columns.get(name);
    if (index === ABSENT) return `${label} is not known`;
    const hasOwnName = hasUniqueHeader(layout, index) && [name, label].includes(layout.columns[index].header);
    return hasOwnName ? [] : `${label} from ${formatColumn(layout, index)}`;
  });
  const others = descriptions.length < columns.size ? "; the others by their names" : "";
  return `Columns used: ${descriptions.length ? formatList(descriptions) + others : "each by its name"}`;
}

function createSelect({ name, label, nullable }, optionLabels, selected) {
  const select = createElement("select", { name, required: true }, new Option("Choose…", ""));
  if (nullable) select.append(new Option("Not known: the file has no such column", ABSENT));
  select.append(...optionLabels.map((text, index) => new Option(text, index)));
  select.value = selected ?? "";
  return createElement("label", {}, label, select);
}

getById("mapping").onchange = ({ currentTarget }) => {
  for (const control of currentTarget.elements) control.setCustomValidity("");
};

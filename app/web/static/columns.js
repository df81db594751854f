// Which column of a file holds each field: the service's matches, overridden by the user's choices.
import { createElement } from "./dom.js";
import { formatList } from "./format.js";

const ABSENT = "absent";

/** A field is `{name, label}`. If `nullable`, the user may declare it absent; if `isOptional`, it is absent by default. */
export class ColumnChooser {
  /** By field name, `ABSENT` or `{index, header}`. They outlive a re-read, whose columns may differ. */
  #choices = new Map();
  #details;
  #form;
  #layout;

  constructor(details, onConfirm) {
    [this.#details, this.#form] = [details, details.querySelector("form")];
    this.#form.onchange = () => {
      for (const control of this.#form.elements) control.setCustomValidity("");
    };
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      if (this.#saveChoices()) onConfirm();
    };
  }

  forgetChoices() {
    this.#choices.clear();
  }

  /** Shows the form. Returns the `map` and `absent` parameters, or null if the user has yet to choose a column. */
  show(fields, layout) {
    this.#layout = layout;
    const findColumn = ({ name, isOptional }) => this.#findChoice(name) ?? layout.matches[name] ?? (isOptional ? ABSENT : undefined);
    const columns = new Map(fields.map((field) => [field, findColumn(field)]));
    const indices = [...columns.values()].filter((index) => index !== ABSENT);
    const isComplete = !indices.includes(undefined) && new Set(indices).size === indices.length;
    const [details, grid] = [this.#details, this.#form.querySelector(".grid")];
    // The form has an option for each pair of a field and a column, so it is built only once it is opened.
    grid.replaceChildren();
    details.ontoggle = () => details.open && !grid.hasChildNodes() && grid.append(...createSelects(layout, columns));
    details.querySelector("summary").textContent = isComplete ? summarizeColumns(layout, columns) : "Columns";
    Object.assign(details, { hidden: false, open: !isComplete });
    details.ontoggle();
    return isComplete ? buildColumnOptions(layout, columns) : null;
  }

  /** Stores the form's selections, and returns whether each field has a column of its own. */
  #saveChoices() {
    const selects = [...this.#form.querySelectorAll("select")];
    const repeated = selects.find((select, index) => select.value !== ABSENT && selects.findIndex(({ value }) => value === select.value) < index);
    if (repeated) {
      repeated.setCustomValidity("Another field uses this column.");
      return repeated.reportValidity();
    }
    for (const { name, value } of selects) {
      this.#choices.set(name, value === ABSENT ? ABSENT : { index: Number(value), header: this.#layout.columns[value].header });
    }
    return true;
  }

  /** Undefined if the user chose none, or the file no longer has that column. */
  #findChoice(name) {
    const choice = this.#choices.get(name);
    if (choice === undefined || choice === ABSENT) return choice;
    const indices = findIndices(this.#layout, choice.header);
    return indices.length === 1 ? indices[0] : indices.find((index) => index === choice.index);
  }
}

function buildColumnOptions(layout, columns) {
  const required = [...columns].filter(([{ isOptional }, index]) => !isOptional || index !== ABSENT);
  const changed = required.filter(([{ name }, index]) => index !== layout.matches[name]);
  // Without a header, naming one column stops the others from being matched by position.
  const entries = changed.length && layout.columns[0].header === null ? required : changed;
  return entries.map(([{ name }, index]) => {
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

function formatColumn(layout, index) {
  const { header } = layout.columns[index];
  if (!header) return `column ${index + 1}`;
  return hasUniqueHeader(layout, index) ? `“${header}”` : `“${header}” (column ${index + 1})`;
}

function summarizeColumns(layout, columns) {
  const descriptions = [...columns].flatMap(([{ name, label }, index]) => {
    if (index === ABSENT) return `${label} is not known`;
    const hasOwnName = hasUniqueHeader(layout, index) && [name, label].includes(layout.columns[index].header);
    return hasOwnName ? [] : `${label} from ${formatColumn(layout, index)}`;
  });
  const others = descriptions.length < columns.size ? "; the others by their names" : "";
  return `Columns used: ${descriptions.length ? formatList(descriptions) + others : "each by its name"}`;
}

/** The fields that still need a column come first. */
function createSelects(layout, columns) {
  const optionLabels = layout.columns.map(({ examples }, index) => `${formatColumn(layout, index)}: ${examples.join(" · ")}`);
  const entries = [...columns].toSorted(([, a], [, b]) => (a !== undefined) - (b !== undefined));
  return entries.map(([{ name, label, nullable, isOptional }, selected]) => {
    const select = createElement("select", { name, required: true }, new Option("Choose…", ""));
    const mayBeAbsent = nullable || (isOptional && layout.matches[name] === undefined);
    if (mayBeAbsent) select.append(new Option("Not known: the file has no such column", ABSENT));
    select.append(...optionLabels.map((text, index) => new Option(text, index)));
    select.value = selected ?? layout.suggestions[name] ?? "";
    return createElement("label", {}, label, select);
  });
}

// The controls of an upload: choosing a file, reading its layout, settling its columns, then submitting it.
import { createSignalSource, fetchJson } from "./api.js";
import { ColumnChooser } from "./columns.js";
import { createButton, createElement, getById } from "./dom.js";
import { renderError, renderMessage } from "./errors.js";
import { createUploadRequest, watchFileInput } from "./files.js";
import { refreshModels } from "./models.js";

export class FileUpload {
  file = null;
  #renewSignal = createSignalSource();
  #result = [];
  #job;
  #columns;

  /**
   * Fills `container` from the template, with `job.idPrefix` before each id.
   * `job.submit(query, request)` sends the file, and resolves to the nodes that describe the result.
   * `job.otherControls` are the inputs outside `container` that a message may refer to, by option name.
   */
  constructor(container, job) {
    this.#job = job;
    container.append(getById("upload-template").content.cloneNode(true));
    for (const element of container.querySelectorAll("[id]")) element.id = job.idPrefix + element.id;
    this.#get("file-prompt").textContent = job.prompt;
    this.#get("mapping").querySelector("button").textContent = job.confirmText;
    this.#columns = new ColumnChooser(this.#get("mapping-details"), () => this.send());
    watchFileInput(this.#get("file"), (file) => this.#selectFile(file));
    this.#get("sheet").onchange = () => this.send();
    this.#get("options").onsubmit = (event) => {
      event.preventDefault();
      this.send();
    };
  }

  #get(id) {
    return getById(this.#job.idPrefix + id);
  }

  reset(requirement, keptFile = null) {
    this.file = keptFile;
    this.#withdrawResult();
    this.#get("required-columns").textContent = requirement;
    this.#get("reading").hidden = this.#get("sheet-form").hidden = true;
  }

  showStatus(...nodes) {
    this.#get("file-status").replaceChildren(...nodes);
  }

  showResult() {
    this.showStatus(`${this.file.name}: `, ...this.#result);
  }

  showFailure(error, retry) {
    const context = error.problems?.[0].ctx;
    if (context?.sheets) this.#showSheets(context);
    this.showStatus(renderError(error, retry, { renderOption: this.#renderOption }));
  }

  async send() {
    const [signal, { name }] = [this.#withdrawResult(), this.file];
    this.showStatus(`Sending ${name}…`);
    this.#get("reading").hidden = false;
    try {
      const request = { ...(await createUploadRequest(this.file)), signal };
      const options = [["sheet", this.#get("sheet").value], ...new FormData(this.#get("options"))].filter(([, value]) => value);
      const layout = await fetchJson(`${this.#job.getLayoutPath()}&${new URLSearchParams(options)}`, request);
      this.#showSheets(layout);
      this.#showNotes(layout);
      const columnOptions = this.#columns.show(this.#job.getFields(), layout);
      if (!columnOptions) return this.#askForColumns(layout);
      this.#result = await this.#job.submit(new URLSearchParams([...options, ...columnOptions]), request);
      this.showResult();
    } catch (error) {
      if (!signal.aborted) this.showFailure(error, () => this.send());
    }
  }

  /** Returns the signal for the next requests, and aborts any in progress. */
  #withdrawResult() {
    this.showStatus();
    this.#get("mapping-details").hidden = true;
    this.#get("file-notes").replaceChildren();
    this.#job.onWithdraw?.();
    return this.#renewSignal();
  }

  async #selectFile(file) {
    // Before `file` is set, so that a new version withdraws nothing. If this fails, so does `send`, which reports it.
    this.file = null;
    await refreshModels().catch(() => {});
    this.file = file;
    this.#get("options").reset();
    this.#get("sheet").replaceChildren();
    this.#get("sheet-form").hidden = true;
    this.#columns.forgetChoices();
    this.send();
  }

  #askForColumns({ matches }) {
    const question = `Check which column of ${this.file.name} holds each field. `;
    if (Object.keys(matches).length) return this.showStatus(question);
    const skipButton = this.#renderOption({ name: "skip_rows", value: Number(this.#get("options").elements.skip_rows.value) + 1 });
    this.showStatus(question, "If the file starts with a title above its column names, skip it: ", skipButton);
  }

  #showSheets({ sheet, sheets }) {
    const options = sheets.map((name) => new Option(name, name, false, name === sheet));
    this.#get("sheet").replaceChildren(...(sheet ? [] : [new Option("Choose…", "")]), ...options);
    this.#get("sheet-form").hidden = sheets.length < 2;
  }

  #showNotes({ notes, columns }) {
    const messages = notes.map((note) => renderMessage(note, this.#renderOption));
    if (columns[0].header === null) messages.push("The file has no header row, so its columns go by position.");
    this.#get("file-notes").replaceChildren(...messages.map((message) => createElement("li", {}, message)));
  }

  /** A button for the option's control. It applies `value` if there is one, and otherwise focuses the control. */
  #renderOption = ({ name, value }) => {
    if (name === "sheet") return "the “Sheet” list";
    const readingControl = this.#get("options").elements[name];
    const control = readingControl ?? this.#job.otherControls?.[name];
    if (!control) return "the column choices";
    const label = control.labels[0].firstElementChild.textContent;
    const isApplicable = readingControl && value !== null && name !== "columns"; // The value of `columns` is a placeholder.
    return createButton(isApplicable ? `${label}: ${value}` : label, () => {
      this.#get("reading").open = true;
      if (!isApplicable) return control.focus();
      control.value = value;
      this.send();
    });
  };
}

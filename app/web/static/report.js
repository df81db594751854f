// Shows a report that the service has drawn. Its shadow root keeps its styles apart from the page's.
import { createSignalSource, sendRequest } from "./api.js";
import { renderError } from "./errors.js";

export class ReportView {
  #renewSignal = createSignalSource();
  #root;
  #status;

  /** `renderOption` is as for `renderError`. */
  constructor(host, status, renderOption) {
    [this.#root, this.#status, this.renderOption] = [host.attachShadow({ mode: "open" }), status, renderOption];
  }

  async load(path, pendingText) {
    const signal = this.#renewSignal();
    this.#status.replaceChildren(pendingText);
    this.#root.replaceChildren();
    this.#root.host.parentElement.hidden = true;
    try {
      const html = await (await sendRequest(path, { signal, headers: { Accept: "text/html" } })).text();
      const { head, body } = new DOMParser().parseFromString(html, "text/html");
      this.#root.replaceChildren(head.querySelector("style"), ...body.children);
      this.#root.host.parentElement.hidden = false;
      this.#status.replaceChildren();
    } catch (error) {
      if (signal.aborted) return;
      const retry = () => this.load(path, pendingText);
      this.#status.replaceChildren(renderError(error, retry, { renderOption: this.renderOption, isRepeatable: true }));
    }
  }
}

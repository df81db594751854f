// The service's messages, with each option shown as the page's control for it.
import { createButton, createElement } from "./dom.js";
import { getKey, promptForKey } from "./key.js";

/** `renderOption` turns each `{name, value}` that the message refers to into a node or a string. */
export function renderMessage({ msg, ctx }, renderOption) {
  if (!ctx?.parts || !renderOption) return msg;
  const nodes = ctx.parts.flatMap((part) => (typeof part === "string" ? part : [...new Set(part.map(renderOption))]));
  return createElement("span", {}, ...nodes);
}

/**
 * The error's messages, and a button that calls `retry` unless the same request would fail again.
 * `isRepeatable` marks a request that stores nothing, which `retryRepeatableRequests` may send again.
 */
export function renderError(error, retry, { renderOption, isRepeatable = false } = {}) {
  const messages = error.problems?.map((problem) => renderMessage(problem, renderOption)) ?? [error.message];
  const node = createElement("span", { className: "error" }, ...messages.flatMap((message) => [message, " "]));
  if (error.status === 403 && getKey()) {
    node.append(createButton("Use another key", async () => (await promptForKey(true)) && retry()));
  } else if (error.isRetryable !== false) {
    const button = node.appendChild(createButton("Try again", retry));
    button.classList.toggle("repeatable", isRepeatable && error.status !== 401);
  }
  return node;
}

/** Called whenever the service answers, so that no visible error outlives its cause. */
export function retryRepeatableRequests() {
  for (const button of document.querySelectorAll("button.repeatable")) if (button.checkVisibility()) button.click();
}

// The service's messages, with each option shown as the page's control for it.
import { createButton, createElement } from "./dom.js";

/** `renderOption` turns each `{name, value}` that the message refers to into a node or a string. */
export function renderMessage({ msg, ctx }, renderOption) {
  if (!ctx?.parts || !renderOption) return msg;
  const nodes = ctx.parts.flatMap((part) => (typeof part === "string" ? part : [...new Set(part.map(renderOption))]));
  return createElement("span", {}, ...nodes);
}

/** The error's messages, and a button that calls `retry` unless the same request would fail again. */
export function renderError(error, retry, renderOption) {
  const messages = error.problems?.map((problem) => renderMessage(problem, renderOption)) ?? [error.message];
  const node = createElement("span", { className: "error" }, ...messages.flatMap((message) => [message, " "]));
  if (retry && error.isRetryable !== false) node.append(createButton("Try again", retry));
  return node;
}

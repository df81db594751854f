// The API key, which is stored for the lifetime of the tab, and the dialog that prompts for it.
import { createElement } from "./dom.js";

const STORAGE_KEY = `logitserve key ${new URL("..", import.meta.url).pathname}`;
let pendingPrompt = null;

export const getKey = () => sessionStorage.getItem(STORAGE_KEY);
export const clearKey = () => sessionStorage.removeItem(STORAGE_KEY);

/** Returns `text` without the spaces and curly quotes that a pasted key may have around it. */
export const trimKey = (text) => text.replace(/^[\s“”„‘’«»]+|[\s“”„‘’«»]+$/g, "");

/** A key that no header can carry is not stored, because every request would then fail before it is sent. */
export function setKey(text) {
  const key = trimKey(text);
  if (/^[ -~]+$/.test(key)) sessionStorage.setItem(STORAGE_KEY, key);
  else clearKey();
}

/** Resolves to whether a key was entered. Concurrent requests share one dialog. */
export function promptForKey(wasRejected) {
  return (pendingPrompt ??= showDialog(wasRejected).finally(() => (pendingPrompt = null)));
}

function showDialog(wasRejected) {
  const input = createElement("input", { type: "password", required: true, autofocus: true });
  const form = createElement(
    "form",
    { method: "dialog" },
    createElement("b", {}, wasRejected ? "That key was not accepted." : "This service needs a key."),
    createElement("p", {}, `Ask the person who runs ${location.host}, or who sent you this link, for one.`),
    createElement("label", {}, "API key", input),
    createElement("button", { className: "primary", value: "submit" }, "Continue"),
  );
  const dialog = document.body.appendChild(createElement("dialog", { className: "key" }, form));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const isSubmitted = dialog.returnValue === "submit";
      if (isSubmitted) setKey(input.value);
      dialog.remove();
      resolve(isSubmitted);
    };
  });
}

// A link cannot carry an API key, so the card is fetched with the key and replaces this document.
import { sendRequest } from "./api.js";
import { getById } from "./dom.js";
import { renderError } from "./errors.js";

async function loadCard() {
  try {
    const html = await (await sendRequest(location.href)).text();
    document.documentElement.replaceWith(new DOMParser().parseFromString(html, "text/html").documentElement);
  } catch (error) {
    getById("load-error").replaceChildren(renderError(error, loadCard));
  }
}

loadCard();

// Requests to the service, with an API key if it requires one.
import { getKey, promptForKey } from "./key.js";

/** The root of the service, under any path prefix. */
export const BASE_URL = new URL("..", import.meta.url);

export class ApiError extends Error {
  /** `body` is the JSON of an error response. `status` is 0 if no response arrived. */
  constructor({ detail, ctx }, status) {
    const problems = Array.isArray(detail) ? detail : [{ msg: detail, ctx }];
    super(problems.map((problem) => problem.msg).join(" "));
    this.problems = problems;
    this.status = status;
    this.isRetryable = ![413, 415, 422].includes(status);
  }
}

export async function sendRequest(path, options = {}) {
  const key = getKey();
  const headers = { "X-Option-Syntax": "page", ...options.headers, ...(key && { "X-API-Key": key }) };
  const response = await fetch(new URL(path, BASE_URL), { ...options, headers }).catch((error) => {
    throw options.signal?.aborted ? error : new ApiError({ detail: "The service cannot be reached." }, 0);
  });
  if (response.status === 401) {
    if (await promptForKey(key !== null)) return sendRequest(path, options);
    throw new ApiError({ detail: "This service needs a key." }, 401);
  }
  if (!response.ok) {
    const body = await response.json().catch(() => null);
    const fallback = { detail: `The service failed with status ${response.status}.` };
    throw new ApiError(body?.detail ? body : fallback, response.status);
  }
  return response;
}

export async function fetchJson(path, options) {
  return (await sendRequest(path, options)).json();
}

/** A function that aborts the signal it returned last, so that a late response cannot replace a newer one. */
export function createSignalSource() {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

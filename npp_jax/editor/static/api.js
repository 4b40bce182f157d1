/** Authorized requests. While the server is unreachable, they wait instead of failing. */
import { bindClick } from "./dom.js";
import { hideError, showError } from "./feedback.js";
import { state, updateState } from "./state.js";

const TOKEN_KEY = "token";
const UNREACHABLE_MESSAGE =
  "The editor's server is not running. Your work is stored. Start npp-jax-editor again, " +
  "then paste the address that it prints into this tab.";
const UNAUTHORIZED_MESSAGE =
  "This tab's access token is missing or out of date. Your work is stored. Paste the full " +
  "address that npp-jax-editor printed in the terminal into this tab.";

/** @type {PromiseWithResolvers<void>} */
let reconnection = Promise.withResolvers();
let connectionMessage = "";

/** Move the token out of the address, where it would be bookmarked or shared. */
function storeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem(TOKEN_KEY, token.replace(/[^\x21-\x7e]/g, ""));
  history.replaceState(null, "", location.pathname);
}

export function showConnectionError() {
  showError(connectionMessage, true);
}

/**
 * Return the response, or null after reporting that the server is unreachable or rejects the token.
 * @param {string} path
 * @param {RequestInit} options
 */
async function fetchAuthorized(path, options) {
  const headers = new Headers(options.headers);
  headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  try {
    const response = await fetch(`/api/${path}`, { ...options, headers, cache: "no-store" });
    if (response.status !== 401) return response;
    connectionMessage = UNAUTHORIZED_MESSAGE;
  } catch (error) {
    if (options.signal?.aborted) throw error;
    // An unreadable file fails like a lost connection, but a retry would never succeed.
    if (options.body instanceof Blob && (await fetchAuthorized("state", {}))) {
      throw new Error("The file could not be read. Check that it is a photo and still exists.");
    }
    connectionMessage = UNREACHABLE_MESSAGE;
  }
  showConnectionError();
  updateState({ isDisconnected: true });
  return null;
}

async function reconnect() {
  if (!state.isDisconnected || !(await fetchAuthorized("state", {}))) return;
  hideError();
  updateState({ isDisconnected: false });
  reconnection.resolve();
  reconnection = Promise.withResolvers();
}

/**
 * @param {string} path Relative to /api/.
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}) {
  for (;;) {
    if (state.isDisconnected) await reconnection.promise;
    const response = await fetchAuthorized(path, options);
    if (!response) continue;
    if (response.ok) return response;
    const body = await response.json().catch(() => null);
    const message = body?.error ?? `The server failed with status ${response.status}.`;
    throw new Error(message, { cause: response.status });
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
export async function requestJson(path, options = {}) {
  return (await request(path, options)).json();
}

/**
 * @param {string} path
 * @param {object} body
 */
export function postJson(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return requestJson(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** @param {string} path */
export async function requestBitmap(path) {
  return createImageBitmap(await (await request(path)).blob());
}

storeToken();
addEventListener("hashchange", () => {
  storeToken();
  reconnect();
});
bindClick("retry", reconnect);

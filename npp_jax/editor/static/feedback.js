/** The status line, the error banner and the progress bar. */
import { bindClick, findElement, getElement } from "./dom.js";

const banner = getElement("error");
const progress = getElement("progress");
const progressBar = findElement("#progress-bar", HTMLProgressElement);

/** @param {string} text */
export function formatSentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} message */
export function showStatus(message) {
  const status = getElement("status");
  status.textContent = status.title = formatSentence(message);
}

/**
 * @param {unknown} error
 * @param {boolean} canRetry
 */
export function showError(error, canRetry = false) {
  const message = error instanceof Error ? error.message : String(error);
  getElement("retry").hidden = !canRetry;
  banner.togglePopover(true);
  getElement("error-message").textContent = message;
}

export function hideError() {
  banner.togglePopover(false);
  getElement("error-message").textContent = "";
}

/**
 * @param {string} label
 * @param {number | null} fraction Null or 0 shows an indeterminate bar.
 */
export function showProgress(label, fraction = null) {
  getElement("progress-label").textContent = label;
  if (fraction) progressBar.value = fraction;
  else progressBar.removeAttribute("value");
  progress.hidden = false;
}

export function hideProgress() {
  progress.hidden = true;
}

bindClick("dismiss-error", hideError);

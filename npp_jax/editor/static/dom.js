/** Typed access to the elements of index.html. */

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} parent
 * @returns {T}
 */
export function findElement(selector, type, parent = document) {
  const element = parent.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`no ${type.name} matches ${selector}`);
  return element;
}

/** @param {string} id */
export const getElement = (id) => findElement(`#${id}`, HTMLElement);
/** @param {string} id */
export const getInput = (id) => findElement(`#${id}`, HTMLInputElement);
/** @param {string} id */
export const getDialog = (id) => findElement(`#${id}`, HTMLDialogElement);

/** @param {string} id */
export function getContext(id) {
  const context = findElement(`#${id}`, HTMLCanvasElement).getContext("2d");
  if (!context) throw new Error(`canvas #${id} has no 2D context`);
  return context;
}

/**
 * @param {number} width
 * @param {number} height
 */
export function makeContext(width, height) {
  const context = new OffscreenCanvas(width, height).getContext("2d");
  if (!context) throw new Error(`cannot allocate a canvas of ${width} × ${height} pixels`);
  return context;
}

/** @param {string} name */
export function getRadioValue(name) {
  return findElement(`input[name="${name}"]:checked`, HTMLInputElement).value;
}

/**
 * @param {string} id
 * @param {() => unknown} handler
 */
export function bindClick(id, handler) {
  getElement(id).addEventListener("click", () => handler());
}

/**
 * Call `handler` with the file chosen in the input `id`, even if it was also the previous one.
 * @param {string} id
 * @param {(file: File) => unknown} handler
 */
export function bindFileInput(id, handler) {
  const input = getInput(id);
  input.addEventListener("change", () => {
    const file = input.files?.[0];
    input.value = "";
    if (file) handler(file);
  });
}

/**
 * Unlike `disabled`, `aria-disabled` keeps the focus and the tooltip. widgets.js blocks the click.
 * @param {string} id
 * @param {boolean} isEnabled
 * @param {string} reason Shown in the status line after a blocked click.
 */
export function setEnabled(id, isEnabled, reason = "") {
  const element = getElement(id);
  element.ariaDisabled = String(!isEnabled);
  element.dataset.disabledReason = reason;
}

/**
 * Return the values of number inputs, or null after pointing out an invalid one.
 * @param {string[]} ids
 */
export function readNumbers(...ids) {
  const inputs = ids.map(getInput);
  const isValid = inputs.every((input) => input.reportValidity());
  return isValid ? inputs.map((input) => input.valueAsNumber) : null;
}

/** @param {number} byteCount */
export function formatBytes(byteCount) {
  const exponent = Math.min(3, Math.floor(Math.log2(Math.max(1, byteCount)) / 10));
  const value = byteCount / 1024 ** exponent;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB"][exponent]}`;
}

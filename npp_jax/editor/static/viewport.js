/** Zoom and pan: device pixel = offset + scale * image pixel, from the stage's top left corner. */
/** @import { Point } from "./types.js" */
import { bindClick, getElement } from "./dom.js";
import { state, subscribeToGeometry } from "./state.js";

const MAX_SCALE = 32;
const FIT_MARGIN = 20;
const MIN_VISIBLE_LENGTH = 64;
const stage = getElement("stage");

export const viewport = { scale: 1, x: 0, y: 0, width: 0, height: 0, pixelRatio: 1 };
/** Whether the view follows the size of the stage, as it does until the user zooms or pans. */
let isFitted = true;
/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export function subscribeToViewport(listener) {
  listeners.push(listener);
}

/**
 * @param {number} value
 * @param {number} minimum
 * @param {number} maximum
 */
export function clamp(value, minimum, maximum) {
  return Math.min(Math.max(value, minimum), maximum);
}

/**
 * @param {number} scale
 * @param {number} x
 * @param {number} y
 */
function setViewport(scale, x, y) {
  const { width = 0, height = 0 } = state.document ?? {};
  const { pixelRatio } = viewport;
  const margin = MIN_VISIBLE_LENGTH * pixelRatio;
  viewport.scale = scale;
  viewport.x = clamp(x, margin - width * scale, viewport.width - margin);
  viewport.y = clamp(y, margin - height * scale, viewport.height - margin);
  const [offsetX, offsetY] = mapImageToStage([0, 0]);
  Object.assign(stage.dataset, { zoom: scale / pixelRatio, offsetX, offsetY });
  getElement("zoom-label").textContent = `${Math.round(scale * 100)}%`;
  for (const listener of listeners) listener();
}

/**
 * The offset is rounded here, so that 100% maps pixels to pixels and slow pans still accumulate.
 * @param {Point} point
 * @returns {Point}
 */
export function mapImageToDevice([x, y]) {
  return [Math.round(viewport.x) + x * viewport.scale, Math.round(viewport.y) + y * viewport.scale];
}

/**
 * @param {Point} point
 * @returns {Point} In CSS pixels.
 */
export function mapImageToStage(point) {
  const [x, y] = mapImageToDevice(point);
  return [x / viewport.pixelRatio, y / viewport.pixelRatio];
}

/**
 * @param {{clientX: number, clientY: number}} event
 * @returns {Point}
 */
export function mapEventToDevice({ clientX, clientY }) {
  const { left, top } = stage.getBoundingClientRect();
  return [(clientX - left) * viewport.pixelRatio, (clientY - top) * viewport.pixelRatio];
}

/**
 * @param {{clientX: number, clientY: number}} event
 * @returns {Point}
 */
export function mapEventToImage(event) {
  const [x, y] = mapEventToDevice(event);
  const [left, top] = mapImageToDevice([0, 0]);
  return [(x - left) / viewport.scale, (y - top) / viewport.scale];
}

/** @param {{width: number, height: number}} size */
function computeFitScale({ width, height }) {
  const margin = 2 * FIT_MARGIN * viewport.pixelRatio;
  const scale = Math.min((viewport.width - margin) / width, (viewport.height - margin) / height);
  return clamp(scale, 1e-3, Math.ceil(4 * viewport.pixelRatio));
}

/**
 * Center the image, with room for `margins` around it.
 * @param {number[]} margins Left, top, right and bottom, in image pixels.
 */
export function fitImage([left, top, right, bottom] = [0, 0, 0, 0]) {
  if (!state.document) return;
  const width = state.document.width + left + right;
  const height = state.document.height + top + bottom;
  const scale = computeFitScale({ width, height });
  isFitted = true;
  setViewport(
    scale,
    (viewport.width - width * scale) / 2 + left * scale,
    (viewport.height - height * scale) / 2 + top * scale,
  );
}

/**
 * @param {number} scale
 * @param {Point} anchor The device pixel that stays fixed.
 */
export function zoomTo(scale, [x, y] = [viewport.width / 2, viewport.height / 2]) {
  if (!state.document) return;
  const clamped = clamp(scale, Math.min(1, computeFitScale(state.document) / 4), MAX_SCALE);
  const factor = clamped / viewport.scale;
  isFitted = false;
  setViewport(clamped, x + (viewport.x - x) * factor, y + (viewport.y - y) * factor);
}

/** @param {Point} offset In device pixels. */
export function panBy([x, y]) {
  isFitted = false;
  setViewport(viewport.scale, viewport.x + x, viewport.y + y);
}

/** @param {1 | -1} direction Steps are half octaves, so they pass through 50%, 100% and 200%. */
function stepZoom(direction) {
  zoomTo(2 ** (Math.round(2 * Math.log2(viewport.scale) + 0.6 * direction) / 2));
}

export function measureStage() {
  const { width, height } = stage.getBoundingClientRect();
  if (width === 0) return;
  viewport.pixelRatio = devicePixelRatio;
  viewport.width = Math.floor(width * devicePixelRatio);
  viewport.height = Math.floor(height * devicePixelRatio);
  if (isFitted) fitImage();
  else panBy([0, 0]);
}

function watchPixelRatio() {
  measureStage();
  const query = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
  query.addEventListener("change", watchPixelRatio, { once: true });
}

watchPixelRatio();
new ResizeObserver(measureStage).observe(stage);
subscribeToGeometry(() => fitImage());
bindClick("zoom-in", () => stepZoom(1));
bindClick("zoom-out", () => stepZoom(-1));
bindClick("zoom-fit", fitImage);
bindClick("zoom-actual", () => zoomTo(1));

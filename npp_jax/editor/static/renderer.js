/** Redraws the stage's canvases, at most once per frame, and reports when they are up to date. */
/** @import { LayerName, MaskName } from "./types.js" */
import { getContext, getElement, makeContext } from "./dom.js";
import {
  clipToRectangle,
  drawLayer,
  getLayerRectangle,
  getOverviewTile,
  listVisibleTiles,
} from "./layers.js";
import { drawGuides, drawShapes } from "./overlay.js";
import { getDocument, state, subscribe } from "./state.js";
import { commitTiles, hasPendingTiles, requireTiles, setLoadListener } from "./tile-cache.js";
import { subscribeToViewport, viewport } from "./viewport.js";

/** @type {MaskName[]} */
const MASK_NAMES = ["source", "selection"];
const MASK_OPACITY = 0.45;
const maskContext = makeContext(1, 1);
const stage = getElement("stage");
const checkerboard = makeCheckerboard();
/** @type {(() => void)[]} */
const waiters = [];
let drawnPhoto = { id: "", key: "" };
let isScheduled = false;
let needsImageRedraw = false;

function makeCheckerboard() {
  const context = makeContext(16, 16);
  context.fillStyle = "#55575d";
  context.fillRect(0, 0, 16, 16);
  context.fillStyle = "#3e4045";
  context.fillRect(0, 0, 8, 8);
  context.fillRect(8, 8, 8, 8);
  return context.createPattern(context.canvas, "repeat");
}

/**
 * @param {string} name
 * @param {boolean} isVisible
 * @param {(context: CanvasRenderingContext2D) => void} draw
 */
function drawCanvas(name, isVisible, draw) {
  const context = getContext(`${name}-canvas`);
  const { canvas } = context;
  const { width, height, pixelRatio } = viewport;
  canvas.hidden = !isVisible;
  if (!isVisible) return;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.style.width = `${width / pixelRatio}px`;
  canvas.style.height = `${height / pixelRatio}px`;
  context.reset();
  draw(context);
}

/** @returns {LayerName} */
const getPhotoLayer = () => (state.isComparing ? "original" : "image");
/** @param {MaskName} mask */
const hasPixels = (mask) => getDocument()[`${mask}_box`] !== null;

/** Masks that were drawn with pixels. An emptied one stays until the photo's tiles are swapped. */
const drawnMasks = new Set();

function updateTiles() {
  /** @type {LayerName[]} */
  const layers = [getPhotoLayer()];
  if (state.document && !state.isComparing) {
    for (const mask of MASK_NAMES.filter(hasPixels)) drawnMasks.add(mask);
    layers.push(...drawnMasks);
  }
  const addresses = state.document
    ? [...layers.map(getOverviewTile), ...layers.flatMap(listVisibleTiles)]
    : [];
  requireTiles(addresses);
  commitTiles();
  if (hasPendingTiles()) return;
  for (const mask of MASK_NAMES) if (!state.document || !hasPixels(mask)) drawnMasks.delete(mask);
  for (const resolve of waiters.splice(0)) resolve();
}

/**
 * Tint the mask, and outline it so that it shows on a photo of the same color.
 * @param {CanvasRenderingContext2D} context
 * @param {MaskName} mask
 */
function drawMask(context, mask) {
  const { width, height } = context.canvas;
  const { canvas } = maskContext;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  maskContext.reset();
  clipToRectangle(maskContext, getLayerRectangle(mask));
  if (drawnMasks.has(mask)) drawLayer(maskContext, mask);
  drawShapes(maskContext, mask);
  for (const offset of [-1, 1].map((sign) => sign * Math.round(viewport.pixelRatio))) {
    context.drawImage(canvas, offset, offset);
    context.drawImage(canvas, offset, -offset);
  }
  context.globalCompositeOperation = "source-in";
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.globalCompositeOperation = "destination-out";
  context.drawImage(canvas, 0, 0);
  context.globalCompositeOperation = "source-over";
  context.globalAlpha = MASK_OPACITY;
  context.drawImage(canvas, 0, 0);
}

function drawPhoto() {
  const { id, width, height } = getDocument();
  const layer = getPhotoLayer();
  const key = `${layer}/${width}/${height}`;
  // Another layer or size of the same photo appears once it is sharp, or it would flash.
  if (id === drawnPhoto.id && key !== drawnPhoto.key && hasPendingTiles()) return;
  drawnPhoto = { id, key };
  drawCanvas("image", true, (context) => drawLayer(context, layer, checkerboard));
}

function drawFrame() {
  isScheduled = false;
  if (state.document) {
    if (needsImageRedraw) drawPhoto();
    for (const mask of MASK_NAMES) {
      const hasContent = drawnMasks.has(mask) || state.shapes.some((shape) => shape.mask === mask);
      drawCanvas(mask, hasContent && !state.isComparing, (context) => drawMask(context, mask));
    }
    drawCanvas("overlay", !state.isComparing, drawGuides);
  }
  needsImageRedraw = false;
  updateBusyState();
}

function updateBusyState() {
  const isBusy = isScheduled || state.queuedCount > 0 || hasPendingTiles();
  stage.ariaBusy = String(isBusy && !state.isDisconnected);
}

/** Redraw everything but the photo, which a drag does not change. */
export function requestOverlayRedraw() {
  if (!isScheduled) requestAnimationFrame(drawFrame);
  isScheduled = true;
  updateBusyState();
}

// Tiles are updated outside the frame, since a background tab gets no frames.
function requestRedraw() {
  needsImageRedraw = true;
  updateTiles();
  requestOverlayRedraw();
}

/** @returns {Promise<void>} Resolves when the visible tiles match the document. */
export function waitForTiles() {
  return new Promise((resolve) => {
    waiters.push(resolve);
    requestRedraw();
  });
}

setLoadListener(requestRedraw);
subscribeToViewport(requestRedraw);
subscribe(requestRedraw);

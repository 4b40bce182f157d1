/** Makes a seamless tile, and previews it repeated, lit, or as one of its maps. */
/** @import { Material } from "./shading.js" */
import { requestBitmap } from "./api.js";
import {
  bindClick,
  getContext,
  getDialog,
  getElement,
  getInput,
  getRadioValue,
  makeContext,
  readNumbers,
} from "./dom.js";
import { downloadExport } from "./export.js";
import { formatSentence, showStatus } from "./feedback.js";
import { getCorners } from "./lattice.js";
import { enqueue, runJob } from "./queue.js";
import { shadeMaterial } from "./shading.js";
import { getDocument, state, subscribe, subscribeToGeometry, updateState } from "./state.js";
import { setSliderValue } from "./widgets.js";

const MAP_NAMES = ["tile", "normal", "height", "roughness", "occlusion"];
/** The least number of repeats along each side of the repeated view. */
const REPEAT_COUNT = 2;
const dialog = getDialog("tile-dialog");
const context = getContext("tile-canvas");
const { canvas } = context;
/** @type {Record<string, ImageBitmap>} */
let bitmaps = {};
/** @type {Record<string, ImageData>} The maps at their displayed size. */
let maps = {};
let repeatedTile = new ImageData(1, 1);
let isScheduled = false;

/**
 * @param {ImageBitmap} bitmap
 * @param {number} scale
 */
function resizeBitmap(bitmap, scale) {
  const [width, height] = [bitmap.width, bitmap.height].map((size) => Math.ceil(size * scale));
  const resized = makeContext(width, height);
  resized.imageSmoothingQuality = "high";
  resized.drawImage(bitmap, 0, 0, width, height);
  return resized.getImageData(0, 0, width, height);
}

function drawTile() {
  isScheduled = false;
  const view = getRadioValue("tile-view");
  const [x, y] = ["light-x", "light-y"].map((id) => getInput(id).valueAsNumber);
  const isLit = view === "lit";
  let pixels = view === "tile" ? repeatedTile : maps[view];
  if (isLit) pixels = shadeMaterial(/** @type {Material} */ (maps), x, y);
  const cell = makeContext(pixels.width, pixels.height);
  cell.putImageData(pixels, 0, 0);
  context.reset();
  context.fillStyle = context.createPattern(cell.canvas, "repeat") ?? "black";
  context.fillRect(0, 0, canvas.width, canvas.height);
  getElement("light-controls").hidden = !isLit;
  getElement("tile-summary").hidden = isLit;
  dialog.classList.toggle("is-lit", isLit);
  if (!isLit) return;
  const radius = 9 * devicePixelRatio;
  context.arc(((x + 1) * canvas.width) / 2, ((y + 1) * canvas.height) / 2, radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: "#fff3c9", shadowColor: "black", shadowBlur: radius });
  context.fill();
}

function showTile() {
  dialog.showModal();
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const { tile } = bitmaps;
  const scale = Math.min(canvas.width / tile.width, canvas.height / tile.height);
  repeatedTile = resizeBitmap(tile, scale / REPEAT_COUNT);
  maps = Object.fromEntries(MAP_NAMES.map((name) => [name, resizeBitmap(bitmaps[name], scale)]));
  drawTile();
}

function makeTile() {
  const size = readNumbers("tile-width", "tile-height");
  if (!size) return;
  const emptyCount = size.filter(Number.isNaN).length;
  if (emptyCount === 1) {
    showStatus("Enter both the tile width and the tile height, or neither.");
    getInput(Number.isNaN(size[0]) ? "tile-width" : "tile-height").focus();
    return;
  }
  const options = { size: emptyCount ? null : size, even_light: getInput("even-light").checked };
  enqueue(async (signal) => {
    const parameters = { operation: "tile", corners: getCorners(), ...options };
    const { summary } = await runJob("Making the tile", parameters, signal);
    const path = `documents/${getDocument().id}/previews`;
    const loaded = await Promise.all(MAP_NAMES.map((name) => requestBitmap(`${path}/${name}`)));
    for (const bitmap of Object.values(bitmaps)) bitmap.close();
    bitmaps = Object.fromEntries(MAP_NAMES.map((name, index) => [name, loaded[index]]));
    getElement("tile-summary").textContent = formatSentence(summary);
    updateState({ hasTile: true });
    showTile();
  });
}

/** @param {PointerEvent} event */
function moveLight(event) {
  if (getRadioValue("tile-view") !== "lit" || event.buttons === 0) return;
  if (event.type === "pointerdown") canvas.setPointerCapture(event.pointerId);
  setSliderValue("light-x", (2 * event.offsetX) / canvas.clientWidth - 1);
  setSliderValue("light-y", (2 * event.offsetY) / canvas.clientHeight - 1);
}

canvas.addEventListener("pointerdown", moveLight);
canvas.addEventListener("pointermove", moveLight);
dialog.addEventListener("input", () => {
  if (!isScheduled) requestAnimationFrame(drawTile);
  isScheduled = true;
});
bindClick("make-tile", makeTile);
bindClick("view-tile", showTile);
bindClick("download-tile", () => downloadExport({ kind: "tile" }));
subscribeToGeometry((isNewDocument) => {
  if (isNewDocument) state.hasTile = false;
});
subscribe(() => {
  getElement("view-tile").hidden = !state.hasTile;
});

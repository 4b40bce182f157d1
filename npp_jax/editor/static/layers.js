/** Draws one tiled layer in the current viewport. */
/** @import { Box, Context, LayerName } from "./types.js" */
/** @import { TileAddress } from "./tile-cache.js" */
import { getLayerSize, getTileBox, getTileContent, TILE_SIZE } from "./tile-cache.js";
import { clamp, mapImageToDevice, viewport } from "./viewport.js";

/** Below this scale, nearest-neighbor sampling at a fractional scale gives visibly uneven pixels. */
const MAX_SMOOTHED_SCALE = 4;

/** @param {LayerName} layer */
function getCoarsestLevel(layer) {
  return Math.max(0, Math.ceil(Math.log2(Math.max(...getLayerSize(layer)) / TILE_SIZE)));
}

/**
 * Round the edges to device pixels, so that adjacent tiles leave no seam.
 * @param {Box} box
 * @returns {[number, number, number, number]} x, y, width and height.
 */
function mapBoxToRectangle([left, top, right, bottom]) {
  const [x, y] = mapImageToDevice([left, top]).map(Math.round);
  const [endX, endY] = mapImageToDevice([right, bottom]).map(Math.round);
  return [x, y, endX - x, endY - y];
}

/** @param {LayerName} layer */
export function getLayerRectangle(layer) {
  const [width, height] = getLayerSize(layer);
  return mapBoxToRectangle([0, 0, width, height]);
}

/**
 * @param {LayerName} layer
 * @returns {TileAddress} The tile that holds the whole layer.
 */
export function getOverviewTile(layer) {
  return { layer, level: getCoarsestLevel(layer), column: 0, row: 0 };
}

/**
 * @param {LayerName} layer
 * @returns {TileAddress[]}
 */
export function listVisibleTiles(layer) {
  const level = clamp(Math.floor(-Math.log2(viewport.scale)), 0, getCoarsestLevel(layer));
  const span = TILE_SIZE * 2 ** level;
  const [width, height] = getLayerSize(layer);
  const [x, y] = mapImageToDevice([0, 0]);
  const [left, top] = [x, y].map((offset) => Math.max(0, -offset / viewport.scale));
  const right = Math.min(width, (viewport.width - x) / viewport.scale);
  const bottom = Math.min(height, (viewport.height - y) / viewport.scale);
  const addresses = [];
  for (let row = Math.floor(top / span); row * span < bottom; row++) {
    for (let column = Math.floor(left / span); column * span < right; column++) {
      addresses.push({ layer, level, column, row });
    }
  }
  return addresses;
}

/**
 * Return the loaded tiles that best cover `address`: itself, its children or its nearest ancestor.
 * @param {TileAddress} address
 * @returns {TileAddress[]}
 */
function findLoadedTiles(address) {
  /** @param {TileAddress} candidate */
  const isLoaded = (candidate) => getTileContent(candidate) !== undefined;
  if (isLoaded(address)) return [address];
  const { layer, level, column, row } = address;
  const children = [0, 1, 2, 3]
    .map((index) => ({
      layer,
      level: level - 1,
      column: 2 * column + (index & 1),
      row: 2 * row + (index >> 1),
    }))
    .filter((child) => {
      const [left, top, right, bottom] = getTileBox(child);
      return left < right && top < bottom;
    });
  if (children.every(isLoaded)) return children;
  for (let shift = 1; level + shift <= getCoarsestLevel(layer); shift++) {
    const ancestor = { layer, level: level + shift, column: column >> shift, row: row >> shift };
    if (isLoaded(ancestor)) return [ancestor];
  }
  return [];
}

/**
 * @param {Context} context
 * @param {[number, number, number, number]} rectangle
 */
export function clipToRectangle(context, rectangle) {
  context.beginPath();
  context.rect(...rectangle);
  context.clip();
}

/**
 * @param {Context} context
 * @param {LayerName} layer
 * @param {CanvasPattern | null} background Drawn under the loaded tiles.
 */
export function drawLayer(context, layer, background = null) {
  const { scale } = viewport;
  const needsSmoothing = scale < MAX_SMOOTHED_SCALE && Math.abs(scale - Math.round(scale)) > 1e-6;
  for (const address of listVisibleTiles(layer)) {
    context.save();
    clipToRectangle(context, getLayerRectangle(layer));
    clipToRectangle(context, mapBoxToRectangle(getTileBox(address)));
    for (const loaded of findLoadedTiles(address)) {
      const bitmap = getTileContent(loaded);
      if (!bitmap) continue;
      const rectangle = mapBoxToRectangle(getTileBox(loaded));
      if (background) {
        context.fillStyle = background;
        context.fillRect(...rectangle);
      }
      context.imageSmoothingEnabled = loaded.level > 0 || needsSmoothing;
      context.drawImage(bitmap, ...rectangle);
    }
    context.restore();
  }
}

/**
 * A bounded LRU cache of image and mask tiles.
 *
 * A changed tile keeps its bitmap until every visible changed tile has its replacement. Otherwise
 * the selection would vanish before the fill arrives, and expose the removed object.
 */
/** @import { Box, LayerName } from "./types.js" */
import { request } from "./api.js";
import { showError } from "./feedback.js";
import { getDocument, subscribeToGeometry } from "./state.js";

/**
 * @typedef {{layer: LayerName, level: number, column: number, row: number}} TileAddress
 * @typedef {ImageBitmap | null} TileContent Null for an empty mask tile.
 * @typedef {object} Tile
 * @property {TileAddress} address
 * @property {TileContent} [content] What is drawn.
 * @property {TileContent} [replacement] What is drawn after the next commit.
 * @property {boolean} needsFetch
 * @property {boolean} isFetching
 */

export const TILE_SIZE = 512;
export const MASK_COLORS = { selection: [190, 90, 255], source: [48, 220, 160] };
/** 256 MiB of RGBA. Visible tiles are never evicted. */
const MAX_TILE_COUNT = 256;
/** Browsers open 6 connections per host; jobs and commands need the rest. */
const MAX_FETCH_COUNT = 4;

/** @type {Map<string, Tile>} In order of last use. */
const tiles = new Map();
/** @type {Set<Tile>} */
let visibleTiles = new Set();
let fetchCount = 0;
let notifyLoad = () => {};

/** @param {() => void} listener */
export function setLoadListener(listener) {
  notifyLoad = listener;
}

/** @param {TileAddress} address */
const getKey = ({ layer, level, column, row }) => `${layer}/${level}/${column}/${row}`;
/** @param {Tile} tile */
const isPending = (tile) => tile.needsFetch || tile.isFetching;

/** @param {LayerName} layer */
export function getLayerSize(layer) {
  const { width, height, original_width, original_height } = getDocument();
  return layer === "original" ? [original_width, original_height] : [width, height];
}

/**
 * @param {TileAddress} address
 * @returns {Box} In image pixels. At a reduced level, it can end past the edge of the image.
 */
export function getTileBox({ layer, level, column, row }) {
  const factor = 2 ** level;
  const span = TILE_SIZE * factor;
  const [width, height] = getLayerSize(layer).map((size) => Math.ceil(size / factor) * factor);
  const [left, top] = [column * span, row * span];
  return [left, top, Math.min(left + span, width), Math.min(top + span, height)];
}

/** @param {TileAddress} address */
async function fetchContent(address) {
  const [left, top, right, bottom] = getTileBox(address).map((value) => value / 2 ** address.level);
  const response = await request(`documents/${getDocument().id}/tiles/${getKey(address)}`);
  const bytes = new Uint8ClampedArray(await response.arrayBuffer());
  if (response.status === 204) return null;
  const [width, height] = [right - left, bottom - top];
  const isMask = address.layer === "selection" || address.layer === "source";
  // A step that resizes the image can finish first. Its response then clears the cache.
  if (bytes.length !== width * height * (isMask ? 1 : 4)) return undefined;
  if (!isMask) return createImageBitmap(new ImageData(bytes, width, height));
  const [red, green, blue] = MASK_COLORS[address.layer === "source" ? "source" : "selection"];
  const color = red | (green << 8) | (blue << 16);
  const pixels = new Uint32Array(bytes.length);
  for (let index = 0; index < bytes.length; index++) pixels[index] = color | (bytes[index] << 24);
  return createImageBitmap(new ImageData(new Uint8ClampedArray(pixels.buffer), width, height));
}

/** @param {Tile} tile */
async function loadTile(tile) {
  tile.needsFetch = false;
  tile.isFetching = true;
  fetchCount++;
  try {
    const content = await fetchContent(tile.address);
    if (tile.needsFetch || tiles.get(getKey(tile.address)) !== tile) content?.close();
    else if (tile.content === undefined) tile.content = content;
    else {
      tile.replacement?.close();
      tile.replacement = content;
    }
  } catch (error) {
    // The same race as in fetchContent gives 404.
    if (!(error instanceof Error && error.cause === 404)) showError(error);
  }
  tile.isFetching = false;
  fetchCount--;
  startFetches();
  notifyLoad();
}

function startFetches() {
  for (const tile of visibleTiles) {
    if (fetchCount < MAX_FETCH_COUNT && tile.needsFetch && !tile.isFetching) loadTile(tile);
  }
}

/** @param {Tile} tile */
function evictTile(tile) {
  tile.content?.close();
  tile.replacement?.close();
  tiles.delete(getKey(tile.address));
  visibleTiles.delete(tile);
}

/** @param {TileAddress[]} addresses The visible tiles, in the order to fetch them. */
export function requireTiles(addresses) {
  visibleTiles = new Set();
  for (const address of addresses) {
    const key = getKey(address);
    const tile = tiles.get(key) ?? { address, needsFetch: true, isFetching: false };
    tiles.delete(key);
    tiles.set(key, tile);
    visibleTiles.add(tile);
  }
  for (const tile of tiles.values()) {
    if (visibleTiles.has(tile)) break;
    const isOutdated = tile.needsFetch || tile.replacement !== undefined;
    if (isOutdated || tiles.size > MAX_TILE_COUNT) evictTile(tile);
  }
  startFetches();
}

export function hasPendingTiles() {
  return visibleTiles.values().some(isPending);
}

/** Swap in the replacements of changed tiles, if all have arrived. */
export function commitTiles() {
  if (visibleTiles.values().some((tile) => isPending(tile) && tile.content !== undefined)) return;
  for (const tile of visibleTiles) {
    if (tile.replacement === undefined) continue;
    tile.content?.close();
    tile.content = tile.replacement;
    tile.replacement = undefined;
  }
}

/** @param {TileAddress} address */
export function getTileContent(address) {
  return tiles.get(getKey(address))?.content;
}

/**
 * @param {LayerName} layer
 * @param {Box} box The changed pixels.
 */
export function invalidateTiles(layer, box) {
  for (const tile of tiles.values()) {
    if (tile.address.layer !== layer) continue;
    const [left, top, right, bottom] = getTileBox(tile.address);
    if (left < box[2] && box[0] < right && top < box[3] && box[1] < bottom) tile.needsFetch = true;
  }
}

subscribeToGeometry(() => {
  for (const tile of tiles.values()) evictTile(tile);
});

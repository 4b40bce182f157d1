/** The state that modules share, and notification of its changes. */
/** @import { ImageDocument, Point, Shape, ToolName } from "./types.js" */

/**
 * @typedef {object} State
 * @property {ImageDocument | null} document
 * @property {ToolName} tool
 * @property {string} tab The visible tab of the side panel.
 * @property {Shape[]} shapes Drawn, but not yet part of the mask tiles.
 * @property {{point: Point, isExcluded: boolean}[]} objectClicks
 * @property {{lines: Point[][], corners: Point[]} | null} lattice
 * @property {boolean} hasTile
 * @property {boolean} isComparing
 * @property {boolean} isSpaceHeld
 * @property {boolean} isRectifying
 * @property {boolean} isDisconnected
 * @property {number} queuedCount Includes the running command.
 */

/** @type {State} */
export const state = {
  document: null,
  tool: "brush",
  tab: "retouch",
  shapes: [],
  objectClicks: [],
  lattice: null,
  hasTile: false,
  isComparing: false,
  isSpaceHeld: false,
  isRectifying: false,
  isDisconnected: false,
  queuedCount: 0,
};

/** @type {(() => void)[]} */
const listeners = [];
/** @type {((isNewDocument: boolean) => void)[]} */
const geometryListeners = [];

/** @param {() => void} listener Called now and after every update. */
export function subscribe(listener) {
  listeners.push(listener);
  listener();
}

/** @param {Partial<State>} changes */
export function updateState(changes = {}) {
  const previous = state.document;
  Object.assign(state, changes);
  const current = state.document;
  const isNewDocument = previous?.id !== current?.id;
  if (isNewDocument || previous?.width !== current?.width || previous?.height !== current?.height) {
    for (const listener of geometryListeners) listener(isNewDocument);
  }
  for (const listener of listeners) listener();
}

/** @param {(isNewDocument: boolean) => void} listener Called when the document or its size changes. */
export function subscribeToGeometry(listener) {
  geometryListeners.push(listener);
}

export function getDocument() {
  if (!state.document) throw new Error("No photo is open.");
  return state.document;
}

/** Whether there is a selection, or will be one once the queued shapes are sent. */
export function hasSelection() {
  return Boolean(state.document?.selection_box) || state.shapes.length > 0;
}

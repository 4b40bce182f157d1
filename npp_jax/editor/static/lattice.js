/** The lattice and the four corners that correct it. */
/** @import { Point } from "./types.js" */
import { bindClick, getElement, getInput, setEnabled } from "./dom.js";
import { showStatus } from "./feedback.js";
import { enqueue, runJob } from "./queue.js";
import { requestOverlayRedraw } from "./renderer.js";
import { getDocument, state, subscribe, subscribeToGeometry, updateState } from "./state.js";
import {
  clamp,
  mapEventToImage,
  mapImageToStage,
  subscribeToViewport,
  viewport,
} from "./viewport.js";

/** Key repeats within this many milliseconds share one update of the lines. */
const DEBOUNCE_DELAY = 300;
/** @type {Record<string, Point | undefined>} */
const ARROW_OFFSETS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const toggle = getInput("show-lattice");
const handles = [...getElement("corners").querySelectorAll("button")];
/** @type {Point[] | null} */
let correctedCorners = null;
/** Incremented by every change that makes the pending updates obsolete. */
let generation = 0;

/** The user's corners. They apply only while they are visible. */
export function getCorners() {
  return state.lattice ? correctedCorners : null;
}

export function resetLattice() {
  generation++;
  correctedCorners = null;
  toggle.checked = false;
  updateState({ lattice: null });
}

/**
 * A detected cell can extend past the image, where its corners would be out of view.
 * @param {Point} point
 * @returns {Point}
 */
function clampToImage([x, y]) {
  const { width, height } = getDocument();
  return [clamp(x, 0, width), clamp(y, 0, height)];
}

/** @param {Point[]} corners */
function isConvex(corners) {
  const turns = corners.map(([x, y], index) => {
    const [next, afterNext] = [1, 2].map((step) => corners[(index + step) % corners.length]);
    return (next[0] - x) * (afterNext[1] - y) - (next[1] - y) * (afterNext[0] - x);
  });
  return turns.every((turn) => turn * turns[0] > 0);
}

function updateLattice(delay = 0) {
  const expected = ++generation;
  // Moving the corners one by one passes through such shapes, so they are not errors.
  if (correctedCorners && !isConvex(correctedCorners)) {
    updateState({ lattice: { lines: [], corners: correctedCorners } });
    showStatus("Keep moving the corners until they go around one repeat, in order.");
    return;
  }
  const debounce = new Promise((resolve) => setTimeout(resolve, delay));
  enqueue(async (signal) => {
    await debounce;
    if (generation !== expected) return;
    const corners = correctedCorners;
    try {
      const result = await runJob("Finding the lattice", { operation: "lattice", corners }, signal);
      if (generation !== expected) return;
      updateState({
        lattice: { lines: result.lines, corners: corners ?? result.corners.map(clampToImage) },
      });
    } catch (error) {
      if (generation !== expected) return;
      // Keep rejected corners on screen, so that they can be corrected.
      toggle.checked = corners !== null;
      updateState({ lattice: corners && { lines: [], corners } });
      throw error;
    }
  });
}

function positionHandles() {
  getElement("corners").hidden = !state.lattice || state.isComparing;
  state.lattice?.corners.forEach((corner, index) => {
    const [x, y] = mapImageToStage(corner);
    handles[index].style.translate = `${x}px ${y}px`;
  });
}

/**
 * @param {number} index
 * @param {Point} point
 */
function moveCorner(index, point) {
  if (!state.lattice) return;
  generation++;
  correctedCorners = state.lattice.corners.with(index, clampToImage(point));
  state.lattice.corners = correctedCorners;
  positionHandles();
  requestOverlayRedraw();
}

handles.forEach((handle, index) => {
  /** @type {Point | null} From the pointer to the corner, so that a grab does not move it. */
  let grabOffset = null;
  let hasMoved = false;
  handle.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !state.lattice) return;
    event.stopPropagation();
    handle.setPointerCapture(event.pointerId);
    const [x, y] = mapEventToImage(event);
    grabOffset = [state.lattice.corners[index][0] - x, state.lattice.corners[index][1] - y];
    hasMoved = false;
  });
  handle.addEventListener("pointermove", (event) => {
    if (!grabOffset) return;
    const [x, y] = mapEventToImage(event);
    hasMoved = true;
    moveCorner(index, [x + grabOffset[0], y + grabOffset[1]]);
  });
  handle.addEventListener("lostpointercapture", () => {
    grabOffset = null;
    if (hasMoved) updateLattice();
  });
  handle.addEventListener("keydown", (event) => {
    const offset = ARROW_OFFSETS[event.key];
    if (!offset || !state.lattice) return;
    event.preventDefault();
    const step = (event.shiftKey ? 10 : 1) / viewport.scale;
    const [x, y] = state.lattice.corners[index];
    moveCorner(index, [x + offset[0] * step, y + offset[1] * step]);
    updateLattice(DEBOUNCE_DELAY);
  });
});

toggle.addEventListener("change", () => {
  generation++;
  if (toggle.checked) updateLattice();
  else updateState({ lattice: null });
});
bindClick("reset-corners", () => {
  correctedCorners = null;
  updateLattice();
});
subscribeToGeometry(resetLattice);
subscribeToViewport(positionHandles);
subscribe(() => {
  positionHandles();
  setEnabled("reset-corners", state.lattice !== null, "Show the lattice first.");
});

/** The tools, their options, and what a drag does with each. */
/** @import { Gesture, Point, Shape, ToolName } from "./types.js" */
import { postJson } from "./api.js";
import { getElement, getInput } from "./dom.js";
import { showStatus } from "./feedback.js";
import { listCorners } from "./overlay.js";
import { requestOverlayRedraw } from "./renderer.js";
import { fillSelection } from "./retouch.js";
import { discardShape, selectObject, submitShape } from "./selection.js";
import { getDocument, state, subscribe, subscribeToGeometry, updateState } from "./state.js";
import { viewport } from "./viewport.js";
import { setSliderValue } from "./widgets.js";

/** @type {Record<ToolName, string>} */
const TOOL_HINTS = {
  brush: "Paint to select. Alt subtracts.",
  eraser: "Paint to deselect, or to erase the source.",
  lasso: "Draw around an area. Alt subtracts.",
  rectangle: "Drag over an area. Alt subtracts.",
  object: "Click to select an object. Alt-click or right-click a part to leave it out.",
  source: "Paint the area that fills copy from.",
  pan: "Drag to move. Scroll or pinch to zoom.",
};
const AUTO_FILL_KEY = "auto-fill";
/** The initial brush diameter, as a fraction of the photo's shorter side. */
const DEFAULT_BRUSH_FRACTION = 0.08;
/** The server's limit for one shape. */
const MAX_POINT_COUNT = 16_000;
const sizeInput = getInput("brush-size");
const autoFillInput = getInput("auto-fill");
const toolButtons = [...document.querySelectorAll("button")].filter(({ dataset }) => dataset.tool);

/** The diameter in image pixels, or 0 if the tool has no brush. */
export function getBrushSize() {
  return ["brush", "eraser", "source"].includes(state.tool) ? sizeInput.valueAsNumber : 0;
}

/** @param {1 | -1} direction */
export function stepBrushSize(direction) {
  const size = sizeInput.valueAsNumber;
  setSliderValue("brush-size", size + direction * Math.max(1, Math.round(size * 0.15)));
}

/** On the other tabs, a selection identifies a surface or a texture, so it is never filled. */
const canAutoFill = () => state.tool === "brush" && state.tab === "retouch";
/** Lassos and rectangles never fill themselves, so Undo returns to their selection. */
export const isAutoFillEnabled = () =>
  autoFillInput.checked && !["lasso", "rectangle"].includes(state.tool);

/** @param {Shape} shape */
function isNegligible({ points, radius = 0 }) {
  const { width, height } = getDocument();
  return [width, height].some((size, axis) => {
    const values = points.map((point) => point[axis]).sort((first, second) => first - second);
    const [minimum, maximum] = [values[0] - radius, values[values.length - 1] + radius];
    const isThin = !radius && (points.length < 3 || (maximum - minimum) * viewport.scale < 2);
    return isThin || maximum <= 0 || minimum >= size;
  });
}

/**
 * @param {Point} start
 * @param {boolean} isSubtracting
 * @returns {Gesture}
 */
function startShape(start, isSubtracting) {
  const { tool } = state;
  const radius = getBrushSize() / 2;
  const { selection_box, source_box } = getDocument();
  const erasesSource = tool === "eraser" && source_box && !selection_box;
  /** @type {Shape} */
  const shape = {
    mask: tool === "source" || erasesSource ? "source" : "selection",
    mode: isSubtracting || tool === "eraser" ? "subtract" : "add",
    points: [start],
    ...(radius ? { kind: "stroke", radius } : { kind: "polygon" }),
  };
  const fillsAfter = canAutoFill() && isAutoFillEnabled() && shape.mode === "add";
  updateState({ shapes: [...state.shapes, shape] });
  return {
    move(point) {
      const [x, y] = shape.points[shape.points.length - 1];
      if (tool === "rectangle") shape.points = listCorners(shape.points[0], point);
      else if (Math.hypot(point[0] - x, point[1] - y) * viewport.scale >= 1)
        shape.points.push(point);
      requestOverlayRedraw();
    },
    finish() {
      while (shape.points.length > MAX_POINT_COUNT) {
        shape.points = shape.points.filter((_, index) => index % 2 === 0);
      }
      if (isNegligible(shape)) discardShape(shape);
      else submitShape(shape, fillsAfter ? fillSelection : null);
    },
    cancel: () => discardShape(shape),
  };
}

/**
 * @param {Point} point
 * @param {boolean} isSubtracting
 * @returns {Gesture | null}
 */
export function startToolGesture(point, isSubtracting) {
  if (state.isRectifying) {
    showStatus("Rectifying moves every pixel. Select again when it is done.");
    return null;
  }
  if (state.tool !== "object") return startShape(point, isSubtracting);
  const { width, height } = getDocument();
  const [x, y] = point;
  if (x < 0 || y < 0 || x >= width || y >= height) return null;
  return { move() {}, finish: () => selectObject(point, isSubtracting), cancel() {} };
}

/** Start the slow part of an object click early. The click itself reports any failure. */
function prepareObjectTool() {
  if (state.tool !== "object" || !state.document) return;
  postJson(`documents/${state.document.id}/embedding`).catch(() => {});
}

for (const button of toolButtons) {
  button.addEventListener("click", () => {
    updateState({ tool: /** @type {ToolName} */ (button.dataset.tool), isComparing: false });
    prepareObjectTool();
  });
}

autoFillInput.checked = localStorage.getItem(AUTO_FILL_KEY) !== "false";
autoFillInput.addEventListener("change", () => {
  localStorage.setItem(AUTO_FILL_KEY, String(autoFillInput.checked));
});

subscribeToGeometry((isNewDocument) => {
  prepareObjectTool();
  if (!isNewDocument || !state.document) return;
  const { width, height } = state.document;
  sizeInput.max = String(Math.max(200, Math.round(Math.max(width, height) / 5)));
  setSliderValue("brush-size", Math.round(DEFAULT_BRUSH_FRACTION * Math.min(width, height)));
});

subscribe(() => {
  for (const button of toolButtons) {
    const isActive = button.dataset.tool === state.tool;
    button.ariaPressed = String(isActive);
    if (isActive) getElement("tool-name").textContent = button.ariaLabel;
  }
  getElement("tool-hint").textContent = canAutoFill() ? "" : TOOL_HINTS[state.tool];
  getElement("brush-options").hidden = getBrushSize() === 0;
  getElement("auto-fill-option").hidden = !canAutoFill();
});

/** Turns mouse, pen, touch and wheel input on the stage into gestures, and draws the cursor. */
/** @import { Gesture, Point } from "./types.js" */
import { getElement, getInput } from "./dom.js";
import { state, subscribe } from "./state.js";
import { getBrushSize, startToolGesture } from "./tools.js";
import {
  clamp,
  mapEventToDevice,
  mapEventToImage,
  panBy,
  subscribeToViewport,
  viewport,
  zoomTo,
} from "./viewport.js";

const MIDDLE_BUTTON = 1;
const RIGHT_BUTTON = 2;
const PEN_ERASER_BUTTON = 5;
const stage = getElement("stage");
const cursor = getElement("brush-cursor");

/** @type {Map<number, Point>} The device positions of the pressed pointers. */
const pointers = new Map();
let activePointerType = "";
/** @type {Gesture | null} Null while the pressed pointers pan and zoom. */
let gesture = null;
/** @type {Point | null} */
let hoverPoint = null;

const isPanMode = () => state.tool === "pan" || state.isSpaceHeld || state.isComparing;

/** Discard the shape being drawn, and return whether there was one. */
export function cancelGesture() {
  if (!gesture) return false;
  gesture.cancel();
  gesture = null;
  pointers.clear();
  return true;
}

function updateCursor() {
  const size = (getBrushSize() * viewport.scale) / viewport.pixelRatio;
  const isPanning = pointers.size > 0 && !gesture;
  const idleCursor = isPanMode() ? "grab" : size > 8 ? "none" : "crosshair";
  stage.style.cursor = isPanning ? "grabbing" : idleCursor;
  cursor.hidden = !hoverPoint || isPanning || idleCursor !== "none";
  if (!hoverPoint) return;
  const [x, y] = hoverPoint.map((value) => value / viewport.pixelRatio - size / 2);
  cursor.style.width = cursor.style.height = `${size}px`;
  cursor.style.translate = `${x}px ${y}px`;
}

/** @returns {{center: Point, distance: number}} */
function measurePointers() {
  const [first, second = first] = pointers.values();
  return {
    center: [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2],
    distance: Math.hypot(first[0] - second[0], first[1] - second[1]),
  };
}

/** @param {Event} event */
function isOverControl({ target }) {
  return target instanceof Element && target.closest(".corner") !== null;
}

stage.addEventListener("pointerdown", (event) => {
  if (!state.document || isOverControl(event)) return;
  if (pointers.size > 0 && event.pointerType !== activePointerType) {
    // A palm on the screen must not interrupt a pen, and a pen overrides a resting palm.
    if (event.pointerType !== "pen") return;
    cancelGesture();
    pointers.clear();
  }
  event.preventDefault();
  stage.focus({ preventScroll: true });
  stage.setPointerCapture(event.pointerId);
  activePointerType = event.pointerType;
  if (pointers.size > 0) {
    gesture?.cancel();
    gesture = null;
  } else if (!isPanMode() && event.button !== MIDDLE_BUTTON) {
    const isSubtracting = event.altKey || [RIGHT_BUTTON, PEN_ERASER_BUTTON].includes(event.button);
    gesture = startToolGesture(mapEventToImage(event), isSubtracting);
  }
  pointers.set(event.pointerId, mapEventToDevice(event));
  updateCursor();
});

stage.addEventListener("pointermove", (event) => {
  const point = mapEventToDevice(event);
  hoverPoint = event.pointerType === "touch" || isOverControl(event) ? null : point;
  if (pointers.has(event.pointerId)) {
    const before = measurePointers();
    pointers.set(event.pointerId, point);
    if (gesture) {
      for (const sample of [...event.getCoalescedEvents(), event]) {
        gesture.move(mapEventToImage(sample));
      }
    } else {
      const { center, distance } = measurePointers();
      panBy([center[0] - before.center[0], center[1] - before.center[1]]);
      if (before.distance > 0) zoomTo((viewport.scale * distance) / before.distance, center);
    }
  }
  updateCursor();
});

/** @param {PointerEvent} event */
function releasePointer(event) {
  if (!pointers.delete(event.pointerId)) return;
  if (event.type === "pointerup") gesture?.finish();
  else gesture?.cancel();
  gesture = null;
  updateCursor();
}

stage.addEventListener("pointerup", releasePointer);
stage.addEventListener("pointercancel", releasePointer);
stage.addEventListener("pointerleave", () => {
  hoverPoint = null;
  updateCursor();
});
stage.addEventListener("contextmenu", (event) => event.preventDefault());
stage.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const delta = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32);
    // A trackpad pinch arrives as small wheel steps with ctrlKey set.
    const exponent = clamp(-delta * (event.ctrlKey ? 0.01 : 0.002), -0.5, 0.5);
    zoomTo(viewport.scale * Math.exp(exponent), mapEventToDevice(event));
  },
  { passive: false },
);

getInput("brush-size").addEventListener("input", updateCursor);
subscribeToViewport(updateCursor);
subscribe(updateCursor);

/** Vector graphics over the photo: unsent shapes, the lattice, object clicks and margins. */
/** @import { Context, MaskName, Point } from "./types.js" */
import { getInput } from "./dom.js";
import { getDocument, state } from "./state.js";
import { MASK_COLORS } from "./tile-cache.js";
import { mapImageToDevice, viewport } from "./viewport.js";

export const MARGIN_IDS = ["margin-left", "margin-top", "margin-right", "margin-bottom"];

/** The margins typed so far, with 0 for an invalid one. */
export function getDraftMargins() {
  return MARGIN_IDS.map(getInput).map((input) => (input.validity.valid ? input.valueAsNumber : 0));
}

/**
 * @param {Point[][]} polylines
 * @param {boolean} isClosed
 */
function makePath(polylines, isClosed = false) {
  const path = new Path2D();
  for (const points of polylines.filter((polyline) => polyline.length > 0)) {
    path.moveTo(...mapImageToDevice(points[0]));
    for (const point of points) path.lineTo(...mapImageToDevice(point));
    if (isClosed) path.closePath();
  }
  return path;
}

/**
 * @param {Point} center
 * @param {number} radius In device pixels.
 */
function makeCircle(center, radius) {
  const path = new Path2D();
  path.arc(...mapImageToDevice(center), radius, 0, 2 * Math.PI);
  return path;
}

/**
 * Stroke `path` over a dark outline, which keeps it visible on any photo.
 * @param {Context} context
 * @param {Path2D} path
 * @param {string} color
 * @param {number} width In CSS pixels.
 */
function strokeOutlined(context, path, color, width = 1) {
  context.lineJoin = "round";
  context.strokeStyle = "rgb(0 0 0 / 55%)";
  context.lineWidth = (width + 2) * viewport.pixelRatio;
  context.stroke(path);
  context.strokeStyle = color;
  context.lineWidth = width * viewport.pixelRatio;
  context.stroke(path);
}

/**
 * @param {Context} context
 * @param {MaskName} mask
 */
export function drawShapes(context, mask) {
  context.fillStyle = context.strokeStyle = `rgb(${MASK_COLORS[mask].join(" ")})`;
  context.lineCap = context.lineJoin = "round";
  for (const { points, mode, radius } of state.shapes.filter((shape) => shape.mask === mask)) {
    context.globalCompositeOperation = mode === "subtract" ? "destination-out" : "source-over";
    if (radius) {
      context.lineWidth = 2 * radius * viewport.scale;
      context.fill(makeCircle(points[0], radius * viewport.scale));
      context.stroke(makePath([points]));
    } else {
      context.fill(makePath([points], true), "evenodd");
    }
  }
}

/** @param {Context} context */
export function drawGuides(context) {
  const { width, height } = getDocument();
  if (state.lattice) {
    context.save();
    context.clip(makePath([listCorners([0, 0], [width, height])], true));
    strokeOutlined(context, makePath(state.lattice.lines), "#8cf0ff", 1.25);
    context.restore();
    strokeOutlined(context, makePath([state.lattice.corners], true), "#ffd35c", 2);
  }
  for (const { point, isExcluded } of state.objectClicks) {
    const circle = makeCircle(point, 5 * viewport.pixelRatio);
    context.fillStyle = isExcluded ? "#16171a" : "#7ea6ff";
    context.fill(circle);
    strokeOutlined(context, circle, "white", 1.5);
  }
  const polygons = state.shapes
    .filter(({ kind }) => kind === "polygon")
    .map(({ points }) => points);
  const [left, top, right, bottom] = getDraftMargins();
  if (state.tab === "surface" && left + top + right + bottom > 0) {
    polygons.push(listCorners([-left, -top], [width + right, height + bottom]));
  }
  context.setLineDash([5 * viewport.pixelRatio, 4 * viewport.pixelRatio]);
  strokeOutlined(context, makePath(polygons, true), "white");
}

/**
 * @param {Point} start
 * @param {Point} end The opposite corner of an axis-aligned rectangle.
 * @returns {Point[]}
 */
export function listCorners(start, end) {
  return [start, [end[0], start[1]], end, [start[0], end[1]]];
}

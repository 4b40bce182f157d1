/** Commands that change the selection and the source mask. */
/** @import { MaskName, Point, Shape } from "./types.js" */
import { postJson } from "./api.js";
import { bindClick, getElement, readNumbers, setEnabled } from "./dom.js";
import { showStatus } from "./feedback.js";
import { applyDocuments, enqueue, runJob } from "./queue.js";
import { waitForTiles } from "./renderer.js";
import { getDocument, hasSelection, state, subscribe, updateState } from "./state.js";

export const NO_SELECTION_REASON = "Select an area first: click an object (W) or draw a lasso (L).";
/** The step that `state.objectClicks` produced. Further clicks refine it while it is the last. */
let objectStep = "";

/** Identify the current position in the history of the open document. */
export function getStepKey() {
  return `${state.document?.id}/${state.document?.revision}`;
}

/**
 * @param {MaskName} mask
 * @param {object} change
 */
async function changeMask(mask, change) {
  applyDocuments(await postJson(`documents/${getDocument().id}/masks/${mask}`, change));
  showStatus(getDocument().message);
}

/** @param {Shape} shape */
export function discardShape(shape) {
  updateState({ shapes: state.shapes.filter((other) => other !== shape) });
}

/**
 * @param {Shape} shape One of `state.shapes`, where it stays until the mask's tiles show it.
 * @param {((signal: AbortSignal) => Promise<unknown>) | null} followUp
 */
export function submitShape(shape, followUp) {
  const documentId = getDocument().id;
  enqueue(
    async (signal) => {
      const { mask, ...change } = shape;
      try {
        if (state.document?.id !== documentId) return;
        await changeMask(mask, change);
      } finally {
        waitForTiles().then(() => discardShape(shape));
      }
      if (getDocument().selection_box) await followUp?.(signal);
    },
    { survivesDisconnection: true },
  );
}

/**
 * @param {Point} point
 * @param {boolean} isExcluded
 */
export function selectObject(point, isExcluded) {
  enqueue(async (signal) => {
    const previous = objectStep === getStepKey() ? state.objectClicks : [];
    if (isExcluded && previous.length === 0) {
      showStatus("Click an object first. Then Alt-click the parts to leave out.");
      return;
    }
    let objectClicks = [...previous, { point, isExcluded }];
    objectStep = getStepKey();
    updateState({ objectClicks });
    const parameters = {
      operation: "select_object",
      points: objectClicks.filter((click) => !click.isExcluded).map((click) => click.point),
      exclude_points: objectClicks.filter((click) => click.isExcluded).map((click) => click.point),
      extends: previous.length > 0,
    };
    try {
      await runJob("Selecting the object", parameters, signal);
      // Without a new step, `extends` would replace an unrelated one.
      if (objectStep === getStepKey() && previous.length === 0) objectClicks = [];
    } catch (error) {
      objectClicks = previous;
      throw error;
    } finally {
      objectStep = getStepKey();
      updateState({ objectClicks });
    }
  });
}

/** @param {1 | -1} sign */
function growSelection(sign) {
  const values = readNumbers("grow-radius");
  if (values) enqueue(() => changeMask("selection", { kind: "grow", radius: sign * values[0] }));
}

for (const [id, kind] of [
  ["select-all", "all"],
  ["invert", "invert"],
  ["deselect", "clear"],
]) {
  bindClick(id, () => enqueue(() => changeMask("selection", { kind })));
}
for (const [id, label, operation] of [
  ["suggest", "Finding what interrupts the pattern", "suggest"],
  ["refine-selection", "Finding the objects", "refine_selection"],
]) {
  bindClick(id, () => enqueue((signal) => runJob(label, { operation }, signal)));
}
bindClick("grow", () => growSelection(1));
bindClick("shrink", () => growSelection(-1));
bindClick("clear-source", () => enqueue(() => changeMask("source", { kind: "clear" })));

subscribe(() => {
  if (objectStep !== getStepKey() || state.tool !== "object") state.objectClicks = [];
  for (const id of ["deselect", "grow", "shrink", "refine-selection", "fill", "remove"]) {
    setEnabled(id, hasSelection(), NO_SELECTION_REASON);
  }
  getElement("clear-source").hidden = !state.document?.source_box;
});

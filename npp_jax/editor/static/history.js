/** Undo, redo and the comparison with the original. */
/** @import { ImageDocument } from "./types.js" */
import { postJson } from "./api.js";
import { bindClick, getElement, setEnabled } from "./dom.js";
import { showStatus } from "./feedback.js";
import { applyDocuments, enqueue } from "./queue.js";
import { getDocument, state, subscribe, updateState } from "./state.js";
import { isAutoFillEnabled } from "./tools.js";

/** The server's labels of the two steps that a self-filling stroke records. */
const STROKE_LABEL = "Add to selection";
const FILL_LABEL = "Fill";

/** @param {"undo" | "redo"} direction */
async function stepHistory(direction) {
  const { id } = getDocument();
  const label = getDocument()[`${direction}_label`];
  if (!label) return;
  /** @type {ImageDocument[]} */
  const responses = [await postJson(`documents/${id}/${direction}`)];
  const { undo_label, redo_label } = responses[0];
  const isPair = isAutoFillEnabled() && undo_label === STROKE_LABEL && redo_label === FILL_LABEL;
  try {
    if (isPair) responses.push(await postJson(`documents/${id}/${direction}`));
  } finally {
    applyDocuments(...responses);
  }
  showStatus(`${direction === "undo" ? "Undone" : "Redone"}: ${isPair ? FILL_LABEL : label}`);
}

bindClick("undo", () => enqueue(() => stepHistory("undo")));
bindClick("redo", () => enqueue(() => stepHistory("redo")));
bindClick("compare", () => updateState({ isComparing: !state.isComparing }));

let shownRevision = state.document?.revision;
subscribe(() => {
  const { undo_label, redo_label, revision } = state.document ?? {};
  // A queued command can add a step before the click is handled.
  const isQueueActive = state.queuedCount > 0;
  setEnabled("undo", Boolean(undo_label) || isQueueActive, "There is nothing to undo.");
  setEnabled("redo", Boolean(redo_label), "There is nothing to redo.");
  getElement("undo").dataset.tooltip = undo_label ? `Undo: ${undo_label}` : "Undo";
  getElement("redo").dataset.tooltip = redo_label ? `Redo: ${redo_label}` : "Redo";
  getElement("compare").ariaPressed = String(state.isComparing);
  getElement("original-badge").hidden = !state.isComparing;
  if (revision === shownRevision) return;
  shownRevision = revision;
  // The original would hide the result of the new step.
  if (state.isComparing) updateState({ isComparing: false });
});

/** Commands that change the photo, and the variants of a fill. */
import { bindClick, getElement, getInput, readNumbers } from "./dom.js";
import { showStatus } from "./feedback.js";
import { getCorners, resetLattice } from "./lattice.js";
import { getDraftMargins, MARGIN_IDS } from "./overlay.js";
import { enqueue, runJob } from "./queue.js";
import { getDocument, state, subscribe, updateState } from "./state.js";
import { fitImage } from "./viewport.js";

/** @param {AbortSignal} signal */
export async function fillSelection(signal) {
  // A repeated key press queues a second fill, which finds the selection cleared.
  if (!getDocument().selection_box) return;
  await runJob("Filling", { operation: "fill", corners: getCorners() }, signal);
}

/** @param {1 | -1} direction */
function stepVariant(direction) {
  enqueue(async (signal) => {
    const { variant } = getDocument();
    if (!variant) return;
    const index = (variant.index + direction + variant.count) % variant.count;
    await runJob(`Making variant ${index + 1}`, { operation: "variant", index }, signal);
  });
}

function extendCanvas() {
  const margins = readNumbers(...MARGIN_IDS);
  if (!margins) return;
  if (!margins.some(Boolean)) {
    showStatus("Enter at least one margin first.");
    getInput(MARGIN_IDS[0]).select();
    return;
  }
  enqueue(async (signal) => {
    await runJob("Extending the canvas", { operation: "extend", margins }, signal);
    for (const id of MARGIN_IDS) getInput(id).value = "0";
    // Shapes drawn during the job refer to the previous origin.
    for (const shape of state.shapes) {
      shape.points = shape.points.map(([x, y]) => [x + margins[0], y + margins[1]]);
    }
  });
}

function rectifySurface() {
  enqueue(async (signal) => {
    updateState({ isRectifying: true });
    try {
      await runJob("Rectifying", { operation: "rectify", corners: getCorners() }, signal);
      resetLattice();
    } finally {
      updateState({ isRectifying: false });
    }
  });
}

bindClick("fill", () => enqueue(fillSelection));
bindClick("remove", () => enqueue((signal) => runJob("Removing", { operation: "remove" }, signal)));
bindClick("remove-shadow", () =>
  enqueue((signal) => runJob("Removing the shadow", { operation: "remove_shadow" }, signal)),
);
bindClick("restore-blur", () =>
  enqueue((signal) =>
    runJob("Restoring blur", { operation: "restore_blur", corners: getCorners() }, signal),
  ),
);
bindClick("extend", extendCanvas);
bindClick("rectify", rectifySurface);
bindClick("previous-variant", () => stepVariant(-1));
bindClick("next-variant", () => stepVariant(1));
for (const id of MARGIN_IDS) {
  getInput(id).addEventListener("input", () => fitImage(getDraftMargins()));
}

subscribe(() => {
  const variant = state.document?.variant;
  getElement("variants").hidden = !variant || state.isComparing;
  if (!variant) return;
  getElement("variant-label").textContent = `Variant ${variant.index + 1} of ${variant.count}`;
});

/** Covers the selection with another photo, or with one region of a photo. */
/** @import { ImageDocument } from "./types.js" */
import { drawPreview, uploadFile } from "./documents.js";
import {
  bindClick,
  bindFileInput,
  findElement,
  getElement,
  getInput,
  getRadioValue,
  readNumbers,
  setEnabled,
} from "./dom.js";
import { showStatus } from "./feedback.js";
import { getCorners } from "./lattice.js";
import { enqueue, runJob } from "./queue.js";
import { getStepKey, NO_SELECTION_REASON } from "./selection.js";
import { getDocument, hasSelection, state, subscribe, subscribeToGeometry } from "./state.js";

const preview = findElement("#reference-preview", HTMLCanvasElement);
const regionList = getElement("regions");
/** @type {ImageDocument | null} Null for the open photo. */
let reference = null;
/** The last retexture step, which new settings replace while no other step follows it. */
let retextureStep = "";
let isPreviewCurrent = false;
let isAdjustmentQueued = false;

const getReferenceId = () => (reference ?? getDocument()).id;
const canReplace = () => retextureStep === getStepKey();

/** @param {string[]} colors Of the regions in the `groups` preview. */
function showRegions(colors) {
  const choices = ["", ...colors].map((color, index) => {
    const label = document.createElement("label");
    const input = document.createElement("input");
    Object.assign(input, { type: "radio", name: "region", value: index - 1, checked: index === 1 });
    input.ariaLabel = color ? `Region ${index}` : "All regions";
    label.append(input, color ? String(index) : "All");
    if (color) label.style.setProperty("--swatch", color);
    return label;
  });
  regionList.replaceChildren(...choices);
  regionList.hidden = colors.length === 0;
}

/** @param {ImageDocument | null} chosen */
function setReference(chosen) {
  reference = chosen;
  isPreviewCurrent = false;
  showRegions([]);
  getElement("reference-name").textContent = chosen?.name ?? "This photo";
  getElement("reset-reference").hidden = !chosen;
}

function updateControls() {
  setEnabled("retexture", hasSelection() || canReplace(), NO_SELECTION_REASON);
  if (state.tab !== "texture") isPreviewCurrent = false;
  if (state.tab !== "texture" || !state.document || isPreviewCurrent) return;
  isPreviewCurrent = true;
  const path = `documents/${getReferenceId()}/${regionList.hidden ? "thumbnail" : "previews/groups"}`;
  enqueue(() => drawPreview(preview, path), { isBackground: true });
}

function findRegions() {
  const values = readNumbers("group-count");
  if (!values) return;
  enqueue(async (signal) => {
    const parameters = { operation: "group", count: values[0] };
    const { colors } = await runJob("Finding regions", parameters, signal, getReferenceId());
    showRegions(colors);
    isPreviewCurrent = false;
    showStatus("Choose the region to take the texture from.");
  });
}

/** @param {AbortSignal} signal */
async function retextureSelection(signal) {
  const group = regionList.hidden ? -1 : Number(getRadioValue("region"));
  const parameters = {
    operation: "retexture",
    reference: getReferenceId(),
    group: group < 0 ? null : group,
    scale: getInput("texture-scale").valueAsNumber,
    rotation: getInput("texture-rotation").valueAsNumber,
    corners: getCorners(),
    replaces: canReplace(),
  };
  await runJob("Retexturing", parameters, signal);
  retextureStep = getStepKey();
}

/** Redo the last retexture. One queued command covers all changes made before it starts. */
function adjustRetexture() {
  if (!canReplace() || isAdjustmentQueued || state.isDisconnected) return;
  isAdjustmentQueued = true;
  enqueue(async (signal) => {
    isAdjustmentQueued = false;
    if (canReplace()) await retextureSelection(signal);
  });
}

for (const id of ["texture-scale", "texture-rotation", "regions"]) {
  getElement(id).addEventListener("change", adjustRetexture);
}
bindClick("choose-reference", () => getInput("reference-input").click());
bindFileInput("reference-input", (file) =>
  enqueue(async (signal) => setReference(await uploadFile(file, signal, { reference: "true" }))),
);
bindClick("reset-reference", () => enqueue(async () => setReference(null)));
bindClick("find-regions", findRegions);
bindClick("retexture", () => enqueue(retextureSelection));
subscribeToGeometry((isNewDocument) => {
  if (isNewDocument || !reference) setReference(null);
});
subscribe(updateControls);

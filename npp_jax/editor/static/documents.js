/** Opening photos, and the start screen with the stored work. */
/** @import { ImageDocument, ServerState, StoredDocument } from "./types.js" */
import { postJson, request, requestBitmap, requestJson } from "./api.js";
import {
  bindClick,
  bindFileInput,
  findElement,
  formatBytes,
  getDialog,
  getElement,
  getInput,
} from "./dom.js";
import { showProgress, showStatus } from "./feedback.js";
import { applyDocuments, enqueue } from "./queue.js";
import { state, subscribe, updateState } from "./state.js";
import { measureStage } from "./viewport.js";
import { selectTab } from "./widgets.js";

let uploadLimit = Infinity;

/** @param {"start-screen" | "editor"} id */
function showScreen(id) {
  getElement("start-screen").hidden = id !== "start-screen";
  getElement("editor").hidden = id !== "editor";
  if (id !== "editor") return;
  measureStage();
  getElement("stage").focus();
}

/** @returns {Promise<ServerState>} */
async function loadServerState() {
  /** @type {ServerState} */
  const server = await requestJson("state");
  uploadLimit = server.upload_limit;
  for (const id of ["file-input", "reference-input"]) getInput(id).accept = server.accept.join();
  getElement("upload-limit").textContent =
    `Files up to ${formatBytes(uploadLimit)}. Photos stay on this computer.`;
  return server;
}

/**
 * @param {File} file
 * @param {AbortSignal} signal
 * @param {Record<string, string>} parameters
 * @returns {Promise<ImageDocument>}
 */
export function uploadFile(file, signal, parameters = {}) {
  if (file.size > uploadLimit) {
    const [size, limit] = [file.size, uploadLimit].map(formatBytes);
    throw new Error(`${file.name} is ${size}, and the limit is ${limit}.`);
  }
  showProgress("Opening");
  const query = new URLSearchParams({ name: file.name, ...parameters });
  return requestJson(`documents?${query}`, { method: "POST", body: file, signal });
}

/** @param {() => Promise<ImageDocument>} load */
async function openDocument(load) {
  showProgress("Opening");
  const opened = await load();
  showScreen("editor");
  // The status below requires the brush and the Retouch tab.
  updateState({ tool: "brush" });
  selectTab("retouch");
  applyDocuments({ ...opened, changes: null });
  showStatus(opened.message || "Brush over something to remove it.");
}

/** @param {File} file */
function openFile(file) {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  enqueue((signal) => openDocument(() => uploadFile(file, signal)));
}

/** @param {StoredDocument} stored */
function confirmDeletion({ id, name }) {
  const dialog = getDialog("delete-dialog");
  getElement("delete-message").textContent =
    `The editor's copy of ${name} and all its edits will be deleted for good. ` +
    "Your original file and your exports are not affected.";
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue !== "delete") return;
    enqueue(async () => {
      await request(`documents/${id}`, { method: "DELETE" });
      if (state.document?.id === id) updateState({ document: null });
      showStartScreen(await loadServerState());
      showStatus(`Deleted ${name}.`);
    });
  };
  dialog.showModal();
}

/** @param {StoredDocument} stored */
function makeStoredItem(stored) {
  const item = document.importNode(findElement("#stored-item", HTMLTemplateElement).content, true);
  const date = new Date(stored.modified).toLocaleDateString([], { month: "short", day: "numeric" });
  const edits = `${stored.edit_count} ${stored.edit_count === 1 ? "edit" : "edits"}`;
  findElement("strong", HTMLElement, item).textContent = stored.name;
  findElement(".hint", HTMLElement, item).textContent =
    `${stored.error ? "Cannot be opened" : `${date} · ${edits}`} · ${formatBytes(stored.size_bytes)}`;
  findElement(".stored-open", HTMLElement, item).addEventListener("click", () =>
    enqueue((signal) => openDocument(() => requestJson(`documents/${stored.id}`, { signal }))),
  );
  const deleteButton = findElement(".stored-delete", HTMLElement, item);
  deleteButton.ariaLabel = `Delete ${stored.name}`;
  deleteButton.addEventListener("click", () => confirmDeletion(stored));
  const canvas = findElement("canvas", HTMLCanvasElement, item);
  // Work without a thumbnail must still be listed, so that it can be deleted.
  if (!stored.error) drawPreview(canvas, `documents/${stored.id}/thumbnail`).catch(() => {});
  return item;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {string} path
 */
export async function drawPreview(canvas, path) {
  const bitmap = await requestBitmap(path);
  Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
  bitmap.close();
}

/** @param {ServerState} server */
function showStartScreen({ documents, storage_directory }) {
  const totalBytes = documents.reduce((sum, stored) => sum + stored.size_bytes, 0);
  getElement("stored-work").hidden = documents.length === 0;
  getElement("storage-summary").textContent = `${formatBytes(totalBytes)} in ${storage_directory}`;
  getElement("stored-list").replaceChildren(...documents.map(makeStoredItem));
  showStatus("");
  showScreen("start-screen");
}

/** Open the server's current document, or show the start screen. */
export async function restoreSession() {
  const server = await loadServerState();
  try {
    if (server.current) await openDocument(() => requestJson(`documents/${server.current}`));
  } finally {
    if (!state.document) showStartScreen(server);
  }
}

for (const id of ["open", "start-open"]) bindClick(id, () => getInput("file-input").click());
bindFileInput("file-input", openFile);
bindClick("open-sample", () => enqueue(() => openDocument(() => postJson("documents/sample"))));
bindClick("show-start", () => enqueue(async () => showStartScreen(await loadServerState())));
bindClick("resume", () => showScreen("editor"));

const dropOverlay = getElement("drop-overlay");
addEventListener("dragover", (event) => {
  event.preventDefault();
  dropOverlay.hidden = !event.dataTransfer?.types.includes("Files");
});
addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) dropOverlay.hidden = true;
});
addEventListener("drop", (event) => {
  event.preventDefault();
  dropOverlay.hidden = true;
  const file = event.dataTransfer?.files[0];
  if (file) openFile(file);
  else showStatus("Drop a photo file. A link or text cannot be opened.");
});
addEventListener("paste", (event) => {
  const file = event.clipboardData?.files[0];
  if (file) openFile(file);
  else if (!(event.target instanceof HTMLInputElement)) showStatus("The clipboard has no photo.");
});

subscribe(() => {
  const opened = state.document;
  document.title = opened ? `${opened.name} · npp-jax editor` : "npp-jax editor";
  getElement("document-name").textContent = opened?.name ?? "";
  getElement("document-size").textContent = opened ? `${opened.width} × ${opened.height}` : "";
  getElement("resume").hidden = !opened;
});

/** The export dialog and downloads. */
import { request } from "./api.js";
import {
  bindClick,
  findElement,
  formatBytes,
  getDialog,
  getElement,
  getRadioValue,
} from "./dom.js";
import { formatSentence, showProgress, showStatus } from "./feedback.js";
import { enqueue } from "./queue.js";
import { getDocument, state } from "./state.js";

/** The browser reads the blob after the click returns. */
const REVOKE_DELAY = 60_000;
const dialog = getDialog("export-dialog");
const formatSelect = findElement("#export-format", HTMLSelectElement);

/** @param {Response} response */
function parseFileName(response) {
  const header = response.headers.get("Content-Disposition") ?? "";
  return decodeURIComponent(/filename\*=utf-8''([^;]+)/i.exec(header)?.[1] ?? "");
}

/** @param {{kind: string, suffix?: string}} parameters */
export function downloadExport(parameters) {
  enqueue(async (signal) => {
    showProgress("Exporting");
    const query = new URLSearchParams(parameters);
    const response = await request(`documents/${getDocument().id}/export?${query}`, { signal });
    const blob = await response.blob();
    const link = document.createElement("a");
    link.href = URL.createObjectURL(blob);
    link.download = parseFileName(response);
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), REVOKE_DELAY);
    const notes = formatSentence(decodeURIComponent(response.headers.get("X-Export-Notes") ?? ""));
    showStatus(`Exported ${link.download} (${formatBytes(blob.size)}). ${notes}`.trim());
  });
}

function updateFormats() {
  const kind = getRadioValue("export-kind");
  const { formats } = getDocument();
  const suffixes = kind === "image" || kind === "layer" ? formats[kind] : [".png"];
  formatSelect.replaceChildren(...suffixes.map((suffix) => new Option(suffix, suffix)));
  getElement("export-format-field").hidden = kind === "tile";
}

bindClick("show-export", () => {
  const { is_edited, selection_box } = getDocument();
  const availability = {
    layer: is_edited,
    mask: is_edited || selection_box !== null,
    tile: state.hasTile,
  };
  for (const [kind, isAvailable] of Object.entries(availability)) {
    const input = findElement(`[value=${kind}]`, HTMLInputElement, dialog);
    input.disabled = !isAvailable;
    if (input.checked && !isAvailable) {
      findElement("[value=image]", HTMLInputElement, dialog).checked = true;
    }
  }
  updateFormats();
  dialog.showModal();
  getElement("download").focus();
});
getElement("export-kinds").addEventListener("change", updateFormats);
bindClick("download", () => {
  dialog.close();
  downloadExport({ kind: getRadioValue("export-kind"), suffix: formatSelect.value });
});

/** Runs commands one at a time, since the server rejects a change to a document during a job. */
/** @import { Box, ImageDocument, Job } from "./types.js" */
import { postJson, request, requestJson, showConnectionError } from "./api.js";
import { bindClick } from "./dom.js";
import {
  formatSentence,
  hideError,
  hideProgress,
  showError,
  showProgress,
  showStatus,
} from "./feedback.js";
import { getDocument, state, updateState } from "./state.js";
import { invalidateTiles } from "./tile-cache.js";

/** @type {Box} */
const UNBOUNDED_BOX = [0, 0, Infinity, Infinity];
/** @type {Promise<unknown>} */
let tail = Promise.resolve();
/** Shared by all queued commands, so that Cancel also stops the jobs that have not started. */
let controller = new AbortController();

/**
 * @param {(signal: AbortSignal) => Promise<unknown>} command
 * @param {{isBackground?: boolean, survivesDisconnection?: boolean}} options A background command
 *   leaves the error banner up. Only unsent work should be replayed after a reconnection.
 */
export function enqueue(command, { isBackground = false, survivesDisconnection = false } = {}) {
  if (state.isDisconnected) {
    showConnectionError();
    if (!survivesDisconnection) return;
  } else if (!isBackground) hideError();
  const { signal } = controller;
  updateState({ queuedCount: state.queuedCount + 1 });
  tail = tail.then(async () => {
    try {
      await command(signal);
    } catch (error) {
      if (error === signal.reason) showStatus("Cancelled.");
      else {
        showStatus("");
        showError(error);
      }
    }
    hideProgress();
    updateState({ queuedCount: state.queuedCount - 1 });
  });
}

export function cancelCommands() {
  controller.abort();
  controller = new AbortController();
}

/**
 * Show the last of consecutive responses, and refetch the tiles that any of them changed.
 * @param {ImageDocument[]} responses
 */
export function applyDocuments(...responses) {
  const latest = responses[responses.length - 1];
  if (latest.id === state.document?.id && latest.revision !== state.document.revision) {
    // Another tab made a step, or a response was lost.
    const hasMissedSteps = latest.revision - state.document.revision > responses.length;
    for (const { changes } of responses) {
      for (const layer of /** @type {const} */ (["image", "selection", "source"])) {
        const box = changes && !hasMissedSteps ? changes[layer] : UNBOUNDED_BOX;
        if (box) invalidateTiles(layer, box);
      }
    }
  }
  updateState({ document: latest });
}

/** Catch up with changes whose responses this tab did not see. */
export async function refreshDocument() {
  if (!state.document) return;
  applyDocuments({ ...(await requestJson(`documents/${state.document.id}`)), changes: null });
}

/**
 * Run a job from inside a command, and show its progress and its result.
 * @param {string} label
 * @param {{operation: string} & Record<string, unknown>} parameters
 * @param {AbortSignal} signal
 * @param {string} documentId
 * @returns {Promise<any>} The job's `result`, whose type depends on the operation.
 */
export async function runJob(label, parameters, signal, documentId = getDocument().id) {
  signal.throwIfAborted();
  showStatus(`${label}…`);
  showProgress(label);
  const { id } = await postJson(`documents/${documentId}/jobs`, parameters);
  // The poll reports the outcome: the job can finish before the cancellation arrives.
  const cancelJob = () =>
    request(`jobs/${id}`, { method: "DELETE", keepalive: true }).catch(() => {});
  if (signal.aborted) cancelJob();
  signal.addEventListener("abort", cancelJob);
  try {
    for (;;) {
      /** @type {Job<{summary?: string} | undefined>} */
      const job = await requestJson(`jobs/${id}`);
      if (job.status === "failed") throw new Error(job.error);
      if (job.status === "cancelled") throw signal.reason ?? new Error("The job was cancelled.");
      if (job.status === "done") {
        if (job.document?.id === getDocument().id) applyDocuments(job.document);
        const summary = job.result?.summary || job.document?.message;
        showStatus(summary ? `Done. ${formatSentence(summary)}` : "Done.");
        return job.result;
      }
      showProgress(label, job.fraction);
      if (job.stage) showStatus(`${label}: ${job.stage}…`);
    }
  } catch (error) {
    if (!(error instanceof Error && error.cause === 404)) throw error;
    await refreshDocument();
    throw new Error(
      "The server restarted during this step. Your work is kept; run the step again.",
    );
  } finally {
    signal.removeEventListener("abort", cancelJob);
  }
}

bindClick("cancel", cancelCommands);
// A job that outlived the page would block the document after a reload.
addEventListener("pagehide", cancelCommands);
addEventListener("beforeunload", (event) => {
  if (state.shapes.length > 0) event.preventDefault();
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !state.isDisconnected) enqueue(refreshDocument, { isBackground: true });
});

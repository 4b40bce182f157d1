/** Keyboard shortcuts. Most click a control, so they obey its disabled state. */
import { bindClick, getDialog, getElement } from "./dom.js";
import { hideError } from "./feedback.js";
import { cancelGesture } from "./pointer.js";
import { cancelCommands } from "./queue.js";
import { state, updateState } from "./state.js";
import { stepBrushSize } from "./tools.js";

/** @type {Record<string, string | undefined>} Keys that work with or without Ctrl or Cmd. */
const COMMON_KEYS = {
  "+": "zoom-in",
  "=": "zoom-in",
  "-": "zoom-out",
  0: "zoom-fit",
  1: "zoom-actual",
  "shift+i": "invert",
};
/** @type {Record<string, string | undefined>} */
const PLAIN_KEYS = {
  ...COMMON_KEYS,
  b: "tool-brush",
  e: "tool-eraser",
  l: "tool-lasso",
  m: "tool-rectangle",
  w: "tool-object",
  c: "tool-source",
  h: "tool-pan",
  g: "show-lattice",
  enter: "fill",
  delete: "fill",
  backspace: "fill",
  ",": "previous-variant",
  ".": "next-variant",
  "?": "show-shortcuts",
};
/** @type {Record<string, string | undefined>} */
const CONTROL_KEYS = {
  ...COMMON_KEYS,
  z: "undo",
  "shift+z": "redo",
  y: "redo",
  a: "select-all",
  d: "deselect",
  o: "open",
  s: "show-export",
};
const REPEATABLE_IDS = ["undo", "redo", "zoom-in", "zoom-out"];
/** The physical key that holds the comparison, since `key` changes if a modifier lifts first. */
let compareKeyCode = "";

/**
 * Whether the focused control has its own use for the key.
 * @param {KeyboardEvent} event
 */
function isHandledByTarget({ target, key, ctrlKey, metaKey }) {
  if (!(target instanceof HTMLElement)) return false;
  if (target.matches("input[type=number]")) return !((ctrlKey || metaKey) && "os".includes(key));
  return (key === " " || key === "Enter") && target.matches("button, input:not([type=range])");
}

function handleEscape() {
  if (cancelGesture()) return;
  if (state.queuedCount > 0) cancelCommands();
  else if (state.isComparing) updateState({ isComparing: false });
  else hideError();
}

addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") return handleEscape();
  if (isHandledByTarget(event)) return;
  // AltGr, which types brackets on many layouts, is reported as Ctrl and Alt.
  const hasControl = (event.ctrlKey || event.metaKey) && !event.altKey;
  const isLetter = /^[a-z]$/i.test(event.key);
  if (isLetter && event.altKey) return;
  const key = (isLetter && event.shiftKey ? "shift+" : "") + event.key.toLowerCase();
  const id = (hasControl ? CONTROL_KEYS : PLAIN_KEYS)[key];
  if (getElement("editor").hidden && id !== "open" && id !== "show-shortcuts") return;
  if (id) {
    if (!event.repeat || REPEATABLE_IDS.includes(id)) getElement(id).click();
  } else if (hasControl) return;
  else if (key === "[" || key === "]") stepBrushSize(key === "[" ? -1 : 1);
  else if (key === " ") {
    if (!event.repeat) updateState({ isSpaceHeld: true });
  } else if (key === "\\") {
    compareKeyCode = event.code;
    if (!event.repeat) updateState({ isComparing: true });
  } else return;
  event.preventDefault();
});

/** @param {string | null} code The released key, or null for all keys. */
function releaseKey(code) {
  if (state.isSpaceHeld && (code ?? "Space") === "Space") updateState({ isSpaceHeld: false });
  if (compareKeyCode && (code ?? compareKeyCode) === compareKeyCode) {
    compareKeyCode = "";
    updateState({ isComparing: false });
  }
}

addEventListener("keyup", (event) => releaseKey(event.code));
addEventListener("blur", () => releaseKey(null));
bindClick("show-shortcuts", () => getDialog("shortcuts-dialog").showModal());

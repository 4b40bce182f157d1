/** Behavior of the generic controls: tabs, sliders, tooltips and disabled buttons. */
import { findElement, getElement, getInput } from "./dom.js";
import { showStatus } from "./feedback.js";
import { updateState } from "./state.js";
import { clamp } from "./viewport.js";

const TAB_NAMES = ["retouch", "surface", "texture"];
const TOOLTIP_DELAY = 450;
const TOOLTIP_GAP = 8;
const tooltip = getElement("tooltip");
let tooltipTimer = 0;

/**
 * @param {string} id
 * @param {number} value
 */
export function setSliderValue(id, value) {
  getInput(id).valueAsNumber = value;
  getInput(id).dispatchEvent(new Event("input", { bubbles: true }));
}

/** @param {string} shortcut */
function localizeShortcut(shortcut) {
  const isApple = /Mac|iPad|iPhone/.test(navigator.userAgent);
  return isApple ? shortcut.replace("Ctrl+", "⌘").replace("Alt", "Option") : shortcut;
}

/** @param {string} tab */
export function selectTab(tab) {
  for (const name of TAB_NAMES) {
    getElement(`tab-${name}`).ariaSelected = String(name === tab);
    getElement(`tab-${name}`).tabIndex = name === tab ? 0 : -1;
    getElement(`panel-${name}`).hidden = name !== tab;
  }
  updateState({ tab });
}

/** @param {HTMLElement} target */
function showTooltip(target) {
  findElement("span", HTMLElement, tooltip).textContent = target.dataset.tooltip ?? "";
  const shortcut = localizeShortcut(target.dataset.shortcut ?? "");
  findElement("kbd", HTMLElement, tooltip).textContent = shortcut;
  tooltip.togglePopover(true);
  const box = target.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  let x = box.left + (box.width - width) / 2;
  let y = box.top > innerHeight / 2 ? box.top - height - TOOLTIP_GAP : box.bottom + TOOLTIP_GAP;
  const sideBox = target.closest(".tool-rail, .side-panel")?.getBoundingClientRect();
  if (sideBox) {
    x = sideBox.left > 0 ? sideBox.left - width - TOOLTIP_GAP : sideBox.right + TOOLTIP_GAP;
    y = box.top + (box.height - height) / 2;
  }
  tooltip.style.translate = `${Math.round(clamp(x, TOOLTIP_GAP, innerWidth - width - TOOLTIP_GAP))}px ${Math.round(y)}px`;
}

function hideTooltip() {
  clearTimeout(tooltipTimer);
  tooltip.togglePopover(false);
}

/** @param {Event} event */
function scheduleTooltip(event) {
  hideTooltip();
  const target = event.target instanceof Element && event.target.closest("[data-tooltip]");
  if (!(target instanceof HTMLElement)) return;
  if (event.type === "focusin" && !target.matches(":focus-visible")) return;
  tooltipTimer = setTimeout(() => target.checkVisibility() && showTooltip(target), TOOLTIP_DELAY);
}

TAB_NAMES.forEach((name, index) => {
  const tab = getElement(`tab-${name}`);
  tab.addEventListener("click", () => selectTab(name));
  tab.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = TAB_NAMES[(index + step + TAB_NAMES.length) % TAB_NAMES.length];
    selectTab(next);
    getElement(`tab-${next}`).focus();
  });
});

for (const [id, unit] of [
  ["brush-size", " px"],
  ["texture-scale", "×"],
  ["texture-rotation", "°"],
]) {
  const input = getInput(id);
  const showValue = () => {
    getElement(`${id}-value`).textContent = input.value + unit;
  };
  input.addEventListener("input", showValue);
  showValue();
}

for (const key of document.querySelectorAll("dd kbd")) {
  key.textContent = localizeShortcut(key.textContent);
}
for (const button of document.querySelectorAll("button")) {
  const { tooltip: description } = button.dataset;
  if (description && description !== button.ariaLabel) button.ariaDescription = description;
}
for (const type of ["pointerover", "focusin"]) addEventListener(type, scheduleTooltip);
for (const type of ["pointerdown", "pointerout", "focusout", "keydown"]) {
  addEventListener(type, hideTooltip, { capture: true });
}

addEventListener(
  "click",
  (event) => {
    const target = event.target instanceof Element && event.target.closest("button, .switch");
    if (!(target instanceof HTMLElement)) return;
    // After a mouse click, Space must pan and Enter must fill, not press the control again.
    if (event.detail > 0 && target.matches("#editor :not(.corner, [role=tab])")) {
      getElement("stage").focus();
    }
    if (target.ariaDisabled !== "true") return;
    event.stopPropagation();
    showStatus(target.dataset.disabledReason ?? "");
  },
  { capture: true },
);

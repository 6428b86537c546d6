// @ts-check
// Makes the figures of a page answer the pointer. figure.go states what it expects of them.
"use strict";

const MOST_TIPS = 8;
const TIP_GAP = 14;

const tip = document.createElement("div");
tip.className = "tip";
tip.role = "tooltip";
tip.hidden = true;
document.body.append(tip);

/**
 * Finds the text of the mark that a shape belongs to. The text moves out of its title element,
 * or the browser would show it a second time.
 * @param {Element} shape
 * @returns {string}
 */
function tipOf(shape) {
  for (let mark = shape; mark instanceof SVGElement; mark = /** @type {Element} */ (mark.parentElement)) {
    const title = mark.querySelector(":scope > title");
    if (title) {
      mark.dataset.tip = title.textContent ?? "";
      title.remove();
    }
    if (mark.dataset.tip) {
      return mark.dataset.tip;
    }
  }
  return "";
}

/**
 * Shows the values of every mark under the pointer, since curves often lie on each other.
 * @param {PointerEvent} event
 */
function showTip(event) {
  const shapes = document.elementsFromPoint(event.clientX, event.clientY);
  const texts = [...new Set(shapes.map(tipOf))].filter(Boolean);
  tip.hidden = texts.length === 0;
  if (texts.length > MOST_TIPS) {
    texts.splice(MOST_TIPS, Infinity, `and ${texts.length - MOST_TIPS} more`);
  }
  tip.replaceChildren(...texts.map((text) => Object.assign(document.createElement("p"), { textContent: text })));
  const view = document.documentElement;
  tip.style.left = besidePointer(event.clientX, tip.offsetWidth, view.clientWidth) + "px";
  tip.style.top = besidePointer(event.clientY, tip.offsetHeight, view.clientHeight) + "px";
}

/**
 * Puts the tip after the pointer, or before it at the window's edge.
 * @param {number} pointer
 * @param {number} size
 * @param {number} limit
 * @returns {number}
 */
function besidePointer(pointer, size, limit) {
  const after = pointer + TIP_GAP;
  return after + size <= limit ? after : Math.max(pointer - TIP_GAP - size, 0);
}

/**
 * Hides the series whose boxes in the legend are cleared.
 * @param {Element} figure
 */
function applyLegend(figure) {
  const cleared = figure.querySelectorAll(".legend input:not(:checked)");
  const hidden = new Set([...cleared].map((box) => box.getAttribute("value")));
  for (const mark of figure.querySelectorAll("[data-series]")) {
    const series = (mark.getAttribute("data-series") ?? "").split(" ");
    mark.classList.toggle("off", series.some((name) => hidden.has(name)));
  }
  figure.querySelectorAll("[data-stack]").forEach(closeGaps);
}

/**
 * Moves the pieces of a stacked bar towards the axis, by the length of those that are hidden.
 * @param {Element} bar
 */
function closeGaps(bar) {
  const horizontal = bar.getAttribute("data-stack") === "x";
  let gap = 0;
  for (const piece of bar.querySelectorAll("[data-series]")) {
    piece.setAttribute("transform", horizontal ? `translate(${-gap} 0)` : `translate(0 ${gap})`);
    if (piece.classList.contains("off")) {
      gap += Number(piece.getAttribute(horizontal ? "width" : "height"));
    }
  }
}

function hideTip() {
  tip.hidden = true;
}

for (const figure of document.querySelectorAll("figure")) {
  figure.addEventListener("pointermove", showTip);
  figure.addEventListener("pointerdown", showTip);
  figure.addEventListener("mouseleave", hideTip);
  figure.addEventListener("change", () => applyLegend(figure));
}
document.addEventListener("scroll", hideTip, true);

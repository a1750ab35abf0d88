// Zoom and search for the SVG that `weft flame` writes. Names are only ever handled as text.
"use strict";

/**
 * @typedef {object} Frame
 * @property {Element} element
 * @property {string} name
 * @property {number} depth
 * @property {number} start A share of the whole graph, like the width.
 * @property {number} width
 * @property {number} end The index after its last descendant; a frame comes before its children.
 */

const MARGIN_PERCENT = 1;
const CONTROLS_TOP = 54;
const CONTROLS_HEIGHT = 28;
const page = document.documentElement;
const details = /** @type {Element} */ (document.getElementById("details"));
const hint = `${details.textContent} Click a frame to zoom; Escape resets.`;

/** @returns {Frame[]} */
function readFrames() {
  /** @type {Frame[]} */
  const all = [];
  /** @type {Frame[]} */
  const open = [];
  for (const element of document.querySelectorAll("#frames > svg")) {
    const [depth, start, width] = (element.getAttribute("data-place") ?? "").split(" ").map(Number);
    const name = element.lastChild?.textContent ?? "";
    for (const closed of open.splice(depth)) closed.end = all.length;
    open.push({ element, name, depth, start, width, end: Infinity });
    all.push(open[depth]);
  }
  return all;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 * @param {object} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function addControl(parent, tag, properties) {
  const control = document.createElementNS("http://www.w3.org/1999/xhtml", tag);
  parent.appendChild(Object.assign(control, properties));
  return /** @type {HTMLElementTagNameMap[Tag]} */ (control);
}

const allFrames = readFrames();
const controls = page.appendChild(document.createElementNS(page.namespaceURI, "foreignObject"));
for (const [key, value] of Object.entries({ x: "1%", width: "98%", height: CONTROLS_HEIGHT })) {
  controls.setAttribute(key, String(value));
}
const query = addControl(controls, "input", {
  id: "search",
  type: "search",
  placeholder: "Search by regular expression (/)",
  ariaLabel: "Search",
});
const reset = addControl(controls, "button", { id: "reset", textContent: "Reset zoom" });
const matched = addControl(controls, "output", { id: "matched" });

/** A tall graph scrolls. The controls go with it, or typing would scroll back to its empty top. */
function placeControls() {
  controls.setAttribute("y", String(Math.max(CONTROLS_TOP, scrollY + 4)));
}

/** @param {Frame} frame */
function scrollToFrame({ element }) {
  const top = Number(element.getAttribute("y")) - scrollY;
  if (top < 2 * CONTROLS_HEIGHT || top > innerHeight - CONTROLS_HEIGHT)
    scrollBy(0, top - innerHeight / 2);
  placeControls();
}

/** @param {number} chosen The index of the frame that is to fill the width. */
function zoom(chosen) {
  const view = allFrames[chosen];
  const span = 100 - 2 * MARGIN_PERCENT;
  allFrames.forEach((frame, index) => {
    const isCaller = index < chosen && chosen < frame.end;
    const isInside = index >= chosen && index < view.end;
    frame.element.classList.toggle("caller", isCaller);
    frame.element.classList.toggle("hidden", !isCaller && !isInside);
    if (!isCaller && !isInside) return;
    const start = isCaller ? 0 : (frame.start - view.start) / view.width;
    frame.element.setAttribute("x", `${MARGIN_PERCENT + span * start}%`);
    frame.element.setAttribute("width", `${span * (isCaller ? 1 : frame.width / view.width)}%`);
  });
  reset.disabled = chosen === 0;
  search();
}

/**
 * Takes the query as plain text too, since names such as `operator[]` are not regular expressions.
 * Case matters only if the query has a capital.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function matcher(text) {
  try {
    const pattern = new RegExp(text, text === text.toLowerCase() ? "i" : "");
    return (name) => name.includes(text) || pattern.test(name);
  } catch {
    return (name) => name.includes(text);
  }
}

/** Marks the matches, and returns those that the zoom shows. */
function search() {
  const matches = query.value ? matcher(query.value) : () => false;
  let share = 0;
  let countedUntil = 0;
  allFrames.forEach((frame, index) => {
    const isMatch = index > 0 && matches(frame.name);
    frame.element.classList.toggle("match", isMatch);
    if (isMatch && index >= countedUntil) {
      share += frame.width;
      countedUntil = frame.end;
    }
  });
  const shown = allFrames.filter(({ element }) => element.matches(".match:not(.hidden)"));
  const remark = share && !shown.length ? ", all outside this zoom" : "";
  matched.textContent = query.value ? `Matched: ${(100 * share).toFixed(1)}% of all${remark}` : "";
  return shown;
}

/**
 * @param {Event} event
 * @returns {?Element}
 */
function frameUnder(event) {
  return event.target instanceof Element ? event.target.closest("#frames > svg") : null;
}

page.addEventListener("click", (event) => {
  const element = frameUnder(event);
  if (element) zoom(allFrames.findIndex((frame) => frame.element === element));
});
page.addEventListener("mouseover", (event) => {
  details.textContent = frameUnder(event)?.firstChild?.textContent ?? hint;
});
window.addEventListener("keydown", (event) => {
  const asksToFind = event.key === "f" && (event.ctrlKey || event.metaKey);
  if (asksToFind || (event.key === "/" && event.target !== query)) {
    event.preventDefault();
    placeControls();
    query.focus({ preventScroll: true });
  } else if (event.key === "Escape") {
    query.value = "";
    zoom(0);
  }
});
query.addEventListener("input", () => {
  const [widest] = search().sort((left, right) => right.width - left.width);
  if (widest) scrollToFrame(widest);
});
window.addEventListener("scroll", placeControls);
reset.addEventListener("click", () => zoom(0));

page.setAttribute("width", "100%");
details.textContent = hint;
reset.disabled = true;
placeControls();
// The wide frames are at the bottom.
window.addEventListener("load", () => scrollTo(0, Number(page.getAttribute("height"))));

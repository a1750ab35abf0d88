// Builds elements. Strings only ever become text nodes, so nothing in a trace can be markup.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {...Child} children
 */
export function makeButton(className, action, ...children) {
  const button = make("button", className, ...children);
  button.addEventListener("click", action);
  return button;
}

/**
 * Names a control, so that the one that takes its place gets its focus.
 * @template {HTMLElement} Control
 * @param {string} key
 * @param {Control} control
 */
export function keyed(key, control) {
  control.dataset.key = key;
  return control;
}

/**
 * If the focus is on what goes, it moves to the control of the same key, or else to the parent.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function replaceKeepingFocus(parent, children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren(...children);
  if (!(focused instanceof HTMLElement)) return;
  const heir = [...parent.querySelectorAll("button")].find(
    ({ dataset }) => dataset.key !== undefined && dataset.key === focused.dataset.key,
  );
  parent.tabIndex = -1;
  (heir ?? parent).focus({ preventScroll: true });
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Fits the canvas's pixels to its box and clears it. Its context then draws in CSS pixels.
 * @param {HTMLElement} element
 */
export function prepareCanvas(element) {
  const canvas = /** @type {HTMLCanvasElement} */ (element);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) {
    [canvas.width, canvas.height] = pixels;
  }
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = '11px system-ui, "DejaVu Sans", sans-serif';
  context.textBaseline = "middle";
  return { context, width, height };
}

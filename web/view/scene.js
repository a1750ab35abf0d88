// One drawing of one canvas: the surface, and how times and heights fall on it.
import { readTheme } from "./colours.js";
import { prepareCanvas } from "./dom.js";

/** @import { Period } from "./model.js" */
/** @import { State } from "./state.js" */

/** @type {Map<string, number>} */
const characterWidths = new Map();
/** @type {Map<string, CanvasPattern>} */
const hatchings = new Map();

export class Scene {
  /**
   * @param {State} state
   * @param {HTMLElement} canvas
   * @param {Period} period
   */
  constructor(state, canvas, period, scroll = 0) {
    const { context, width, height } = prepareCanvas(canvas);
    this.state = state;
    this.items = state.trace.items;
    this.theme = readTheme();
    this.context = context;
    this.width = width;
    this.height = height;
    this.period = period;
    this.scale = width / (period.to - period.from);
    this.top = scroll;
    context.translate(0, -scroll);
  }

  /** @param {number} time */
  x(time) {
    return (time - this.period.from) * this.scale;
  }

  /**
   * The left edge and the width, cut to just beyond the canvas.
   * @param {Period} period
   * @returns {[number, number]}
   */
  extent({ from, to }, leastWidth = 1) {
    const [left, right] = [from, to].map((time) =>
      Math.min(Math.max(this.x(time), -9), this.width + 9),
    );
    return [left, Math.max(right - left, leastWidth)];
  }

  /**
   * @param {string | CanvasPattern} style
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} height
   */
  fill(style, x, y, width, height, alpha = 1) {
    this.context.fillStyle = style;
    this.context.globalAlpha = alpha;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  /**
   * Writes as much of the text as has room.
   * @param {string} text
   * @param {string} colour
   * @param {number} x
   * @param {number} y
   */
  write(text, colour, x, y, room = Infinity) {
    let [used, fits, length] = [0, 0, 0];
    for (const character of text) {
      if (!characterWidths.has(character)) {
        characterWidths.set(character, this.context.measureText(character).width);
      }
      used += characterWidths.get(character) ?? 0;
      if (used > room) break;
      length += character.length;
      if (used <= room - 10) fits = length;
    }
    if (length < text.length && fits < 3) return;
    this.context.fillStyle = colour;
    this.context.fillText(length < text.length ? `${text.slice(0, fits)}…` : text, x, y + 0.5);
  }

  /** @param {string} colour */
  hatching(colour) {
    const known = hatchings.get(colour);
    if (known) return known;
    const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
    const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
    pen.fillStyle = colour;
    for (let step = 0; step < 6; step++) pen.fillRect(step, 5 - step, 1, 1);
    const pattern = /** @type {CanvasPattern} */ (this.context.createPattern(tile, "repeat"));
    hatchings.set(colour, pattern);
    return pattern;
  }
}

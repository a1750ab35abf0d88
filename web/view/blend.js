// Items too narrow for a box each. A column of pixels gets their mean colour, weighted by time, and
// all the columns are drawn as one image.
import { LANE } from "./model.js";

/** @import { Band } from "./layout.js" */
/** @import { Scene } from "./scene.js" */

const FAINTEST = 0.35; // so that a lone short item still shows
const DIMMED = 0.12;
const FOUND = 1e6; // so that a match shows among any number of others
const SUMS = 5; // red, green, blue, opacity and weight

let storage = new Float64Array(0); // reused, as it takes megabytes

/**
 * @param {Float64Array} sums
 * @param {number} pixel
 * @param {number} colour
 * @param {number} weight
 * @param {number} emphasis
 */
function mix(sums, pixel, colour, weight, emphasis) {
  const at = pixel * SUMS;
  const seen = weight * emphasis * (colour & 255);
  sums[at] += ((colour >> 24) & 255) * seen;
  sums[at + 1] += ((colour >> 16) & 255) * seen;
  sums[at + 2] += ((colour >> 8) & 255) * seen;
  sums[at + 3] += seen;
  sums[at + 4] += weight;
}

export class Blender {
  /**
   * @param {Scene} scene
   * @param {Band[]} bands
   */
  constructor(scene, bands) {
    this.scene = scene;
    this.columns = Math.max(Math.round(scene.width * devicePixelRatio), 1);
    this.rows = bands.reduce((sum, band) => sum + band.lane.rows, 0);
    const size = this.rows * this.columns * SUMS;
    if (storage.length < size) storage = new Float64Array(size);
    this.sums = storage.subarray(0, size).fill(0);
    /** @type {[number, number][]} The top and the height of each row so far. */
    this.places = [];
  }

  /**
   * @param {Band} band
   * @param {number} first
   * @param {number} last One past the last item.
   * @param {number} boxWidth Single items at least this wide are not blended.
   * @returns {number[]} The items that are that wide, summaries too.
   */
  add(band, first, last, boxWidth) {
    const { columns, scene } = this;
    const { start, end, amount, count, row } = scene.items;
    const { matches } = scene.state;
    const { from } = scene.period;
    const scale = scene.scale * (columns / scene.width);
    const boxColumns = boxWidth * devicePixelRatio;
    const colours = new Int32Array(scene.state.colours.buffer);
    const firstRow = this.places.length;
    const inset = band.lane.kind === LANE.marks ? 3 : 0;
    for (let depth = 0; depth < band.lane.rows; depth++) {
      this.places.push([band.top + depth * band.rowHeight + inset, band.rowHeight - 1 - 2 * inset]);
    }
    const wide = [];
    for (let index = first; index < last; index++) {
      const left = (start[index] - from) * scale;
      const right = (end[index] - from) * scale;
      if (right < 0 || left >= columns) continue;
      if (right - left >= boxColumns) {
        wide.push(index);
        if (count[index] === 1) continue;
      }
      const emphasis = matches === null ? 1 : matches[index] ? FOUND : DIMMED;
      // An instant has no time to be weighed by.
      const weight = amount[index] > 0 ? amount[index] * scale : count[index] * 0.4;
      const base = (firstRow + row[index]) * columns;
      if (left >= 0 && right - left < 1) {
        mix(this.sums, base + (left | 0), colours[index], weight, emphasis);
        continue;
      }
      for (let column = Math.max(left, 0) | 0; column < right && column < columns; column++) {
        const share = (Math.min(right, column + 1) - Math.max(left, column)) / (right - left);
        mix(this.sums, base + column, colours[index], weight * share, emphasis);
      }
    }
    return wide;
  }

  paint() {
    const { sums, columns, rows, scene } = this;
    if (!rows) return;
    const image = new ImageData(columns, rows);
    const { data } = image;
    for (let at = 0, pixel = 0; at < sums.length; at += SUMS, pixel += 4) {
      const seen = sums[at + 3];
      if (!seen) continue;
      const weight = sums[at + 4];
      data[pixel] = sums[at] / seen;
      data[pixel + 1] = sums[at + 1] / seen;
      data[pixel + 2] = sums[at + 2] / seen;
      data[pixel + 3] = (seen / weight) * (FAINTEST + (1 - FAINTEST) * Math.min(weight, 1));
    }
    const strips = Object.assign(document.createElement("canvas"), {
      width: columns,
      height: rows,
    });
    strips.getContext("2d")?.putImageData(image, 0, 0);
    scene.context.imageSmoothingEnabled = false;
    this.places.forEach(([top, height], row) => {
      scene.context.drawImage(strips, 0, row, columns, 1, 0, top, scene.width, height);
    });
  }
}

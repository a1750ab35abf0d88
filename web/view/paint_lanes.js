// Draws the items of the tracks in view.
import { Blender } from "./blend.js";
import { css, stateColour } from "./colours.js";
import { formatLevel } from "./format.js";
import { LANE, fieldOf, indexesIn, isRate, labelOf } from "./model.js";

/** @import { Band, Row } from "./layout.js" */
/** @import { Lane } from "./model.js" */
/** @import { Scene } from "./scene.js" */

const BOX_WIDTH = 10;
const LABEL_WIDTH = 30;
const DIAMONDS_MAX = 100;

/** @type {WeakMap<Lane, [number, number]>} */
const levelBounds = new WeakMap();

/** @param {number} colour */
function inkOn(colour) {
  const light =
    0.3 * (colour >>> 24) + 0.59 * ((colour >>> 16) & 255) + 0.11 * ((colour >>> 8) & 255);
  return light > 120 ? "#171b24" : "#fff";
}

/**
 * Summaries that touch are hatched in one go.
 * @param {Scene} scene
 * @param {Band} band
 * @param {number[]} wide
 */
function hatchSummaries(scene, { top, rowHeight }, wide) {
  const { start, end, count, row } = scene.items;
  /** @type {{ from: number, to: number }[][]} */
  const stretches = [];
  for (const index of wide.filter((index) => count[index] > 1)) {
    const latest = (stretches[row[index]] ??= []).at(-1);
    if (latest && (start[index] - latest.to) * scene.scale < BOX_WIDTH)
      latest.to = Math.max(latest.to, end[index]);
    else stretches[row[index]].push({ from: start[index], to: end[index] });
  }
  stretches.forEach((all, depth) => {
    for (const stretch of all) {
      const [left, width] = scene.extent(stretch).map(Math.round);
      scene.fill(
        scene.hatching(scene.theme.paper),
        left,
        top + depth * rowHeight,
        width,
        rowHeight - 1,
      );
    }
  });
}

/**
 * Bytes lie unread at the start of a request that is served, and at the end of one that is made.
 * @param {Scene} scene
 * @param {number} index
 */
function queuedPart({ items, state }, index) {
  const [from, to, queued] = [items.start[index], items.end[index], items.least[index]];
  const isServed = fieldOf(state.trace.names[items.key[index]], "request") === "served";
  return isServed ? { from, to: from + queued } : { from: to - queued, to };
}

/**
 * @param {Scene} scene
 * @param {Band} band
 * @param {number[]} wide
 */
function paintBoxes(scene, { lane, top, rowHeight }, wide) {
  const { items, state } = scene;
  for (const index of wide.filter((index) => items.count[index] === 1)) {
    const [left, width] = scene.extent({ from: items.start[index], to: items.end[index] });
    const y = top + items.row[index] * rowHeight;
    const colour = state.colours[index];
    const isDimmed = state.matches && !state.matches[index];
    const gap = lane.kind === LANE.states ? 0 : 0.5;
    scene.fill(css(colour), left, y, width - gap, rowHeight - 1, isDimmed ? 0.15 : 1);
    if (lane.kind === LANE.requests && items.least[index]) {
      const [from, length] = scene.extent(queuedPart(scene, index), 0);
      scene.fill(stateColour("queued"), from, y, length, rowHeight - 1, isDimmed ? 0.15 : 1);
    }
    if (width < LABEL_WIDTH || lane.kind === LANE.states) continue;
    const x = Math.max(left, 0) + 3;
    const label = labelOf(state.trace, { lane, index });
    const ink = isDimmed ? scene.theme.faint : inkOn(colour);
    scene.write(label, ink, x, y + (rowHeight - 1) / 2, left + width - x - 2);
  }
}

/**
 * @param {Scene} scene
 * @param {Band} band
 * @param {number} first
 * @param {number} last
 */
function paintDiamonds(scene, { lane, top, rowHeight }, first, last) {
  const { context, items, state } = scene;
  const y = top + rowHeight / 2;
  for (let index = first; index < last; index++) {
    const x = scene.x(items.start[index]);
    context.globalAlpha = state.matches && !state.matches[index] ? 0.2 : 1;
    context.fillStyle = css(state.colours[index]);
    context.beginPath();
    for (const [dx, dy] of [
      [-4, 0],
      [0, -4],
      [4, 0],
      [0, 4],
    ])
      context.lineTo(x + dx, y + dy);
    context.fill();
    const room = (index + 1 < last ? scene.x(items.start[index + 1]) : scene.width) - x - 13;
    if (room > 2 * LABEL_WIDTH) {
      scene.write(labelOf(state.trace, { lane, index }), scene.theme.faint, x + 7, y - 1, room);
    }
  }
  context.globalAlpha = 1;
}

/**
 * @param {Scene} scene
 * @param {Lane} lane
 */
function boundsOf({ items }, lane) {
  let bounds = levelBounds.get(lane);
  if (!bounds) {
    bounds = [0, 0];
    for (let index = lane.first; index < lane.end; index++) {
      bounds[0] = Math.min(bounds[0], items.least[index]);
      bounds[1] = Math.max(bounds[1], items.most[index]);
    }
    levelBounds.set(lane, bounds);
  }
  return bounds;
}

/**
 * The least and the greatest value in each column of pixels.
 * @param {Scene} scene
 * @param {Lane} lane
 */
function levelColumns(scene, lane) {
  const { start, end, amount, least, most } = scene.items;
  const lows = new Float64Array(scene.width).fill(Infinity);
  const highs = new Float64Array(scene.width).fill(-Infinity);
  /** @type {(from: number, to: number, low: number, high: number) => void} */
  const cover = (from, to, low, high) => {
    const last = Math.min(scene.x(to), scene.width - 1);
    for (let column = Math.max(Math.floor(scene.x(from)), 0); column <= last; column++) {
      if (low < lows[column]) lows[column] = low;
      if (high > highs[column]) highs[column] = high;
    }
  };
  const holds = !isRate(lane.track);
  const [first, last] = indexesIn(scene.items, lane, scene.period);
  for (let index = Math.max(first - 1, lane.first); index < last; index++) {
    cover(start[index], end[index], least[index], most[index]);
    const until = index + 1 < lane.end ? start[index + 1] : lane.track.ended;
    if (holds) cover(end[index], until, amount[index], amount[index]);
  }
  return { lows, highs };
}

/**
 * @param {Scene} scene
 * @param {Band} band
 */
function paintLevels(scene, { lane, top, rowHeight }) {
  const { lows, highs } = levelColumns(scene, lane);
  const [floor, ceiling] = boundsOf(scene, lane);
  const y = (/** @type {number} */ value) =>
    Math.round(top + (rowHeight - 1) * (1 - (value - floor) / (ceiling - floor || 1)));
  for (let left = 0, right = 1; left < scene.width; left = right++) {
    if (lows[left] === Infinity) continue;
    const [high, low, zero] = [y(highs[left]), y(lows[left]), y(0)];
    while (y(highs[right]) === high && y(lows[right]) === low) right++;
    scene.fill(scene.theme.accent, left, high, right - left, low - high + 1, 0.75);
    scene.fill(scene.theme.accent, left, low, right - left, zero - low, 0.2);
  }
  const peak = `peak ${formatLevel(lane.track, ceiling)}`;
  scene.fill(scene.theme.paper, 0, top, scene.context.measureText(peak).width + 7, 13, 0.8);
  scene.write(peak, scene.theme.faint, 3, top + 6);
}

/**
 * @param {Scene} scene
 * @param {Row[]} rows
 */
export function paintLanes(scene, rows) {
  const bands = rows.flatMap((row) => row.bands);
  const blender = new Blender(scene, bands);
  const painters = bands.map((band) => {
    const { kind } = band.lane;
    if (kind === LANE.levels) return () => paintLevels(scene, band);
    const [first, last] = indexesIn(scene.items, band.lane, scene.period);
    const areFew = last - first <= DIAMONDS_MAX && (kind === LANE.marks || kind === LANE.flows);
    if (areFew && scene.items.count.subarray(first, last).every((count) => count === 1)) {
      return () => paintDiamonds(scene, band, first, last);
    }
    const wide = blender.add(band, first, last, BOX_WIDTH);
    return () => {
      hatchSummaries(scene, band, wide);
      paintBoxes(scene, band, wide);
    };
  });
  blender.paint();
  for (const paint of painters) paint();
}

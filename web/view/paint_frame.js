// What surrounds the items: the overview, the time axis, the grid, idle CPUs, the lives of
// processes, losses and the selection.
import { stateColour } from "./colours.js";
import { formatDuration, formatTime } from "./format.js";
import { LANE, indexesIn, labelOf } from "./model.js";

/** @import { Row } from "./layout.js" */
/** @import { Lane } from "./model.js" */
/** @import { Scene } from "./scene.js" */

const TICK_SPACING = 110;
const IDLE_LABEL_WIDTH = 110;

/** @type {Float64Array} */
let activity = new Float64Array(0);

/** @param {Scene} scene */
function ticksOf({ period, scale }) {
  const least = Math.max(TICK_SPACING / scale, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(period.from / step);
  const length = Math.floor(period.to / step) - first + 1;
  return { step, times: Array.from({ length }, (_, index) => (first + index) * step) };
}

/**
 * @param {Scene} scene
 * @param {Lane} lane
 * @param {number} top
 * @param {number} height
 */
function paintLossesOf(scene, lane, top, height) {
  const { items, theme } = scene;
  const [first, last] = indexesIn(items, lane, scene.period);
  const hatching = scene.hatching(theme.loss);
  for (let index = first, paintedUntil = -Infinity; index < last; index++) {
    const [left, width] = scene.extent({ from: items.start[index], to: items.end[index] }, 2);
    if (left + width < paintedUntil + 1) continue;
    const from = Math.max(left, paintedUntil);
    paintedUntil = left + width;
    scene.fill(width > 4 ? hatching : theme.loss, from, top, paintedUntil - from, height, 0.55);
    scene.fill(theme.loss, from, top, paintedUntil - from, 3);
  }
}

/**
 * A thread's own loss lies over its row, if `rows` are given; any other over them all.
 * @param {Scene} scene
 * @param {Row[]} [rows]
 */
export function paintLosses(scene, rows) {
  for (const lane of scene.state.losses) {
    const row = rows?.find(({ track }) => track === lane.track);
    if (!rows || lane.track.pid < 0) paintLossesOf(scene, lane, scene.top, scene.height);
    else if (row) paintLossesOf(scene, lane, row.top, row.height);
  }
}

/**
 * @param {Scene} scene
 * @param {Row[]} rows
 */
export function paintGrid(scene, rows) {
  const { theme } = scene;
  for (const time of ticksOf(scene).times) {
    scene.fill(theme.line, Math.round(scene.x(time)), scene.top, 1, scene.height, 0.55);
  }
  for (const { track, top, height } of rows) {
    if (!track) scene.fill(theme.shade, 0, top, scene.width, height);
    scene.fill(theme.line, 0, top + height - 1, scene.width, 1);
  }
}

/**
 * A CPU's row is shaded, and named where no traced thread ran, so that a gap is not taken for a loss.
 * @param {Scene} scene
 * @param {Row[]} rows
 */
export function paintIdleness(scene, rows) {
  const { items, theme, period } = scene;
  for (const { lane, top, rowHeight } of rows.flatMap((row) => row.bands)) {
    if (lane.kind !== LANE.runs) continue;
    scene.fill(theme.faint, 0, top, scene.width, rowHeight - 1, 0.1);
    const [first, last] = indexesIn(items, lane, period);
    const least = IDLE_LABEL_WIDTH / scene.scale;
    for (let index = first; index <= last; index++) {
      const from = index > first ? items.reach[index - 1] : period.from;
      const to = index < last ? items.start[index] : period.to;
      if (to - from > least)
        scene.write("idle or untraced", theme.faint, scene.x(from) + 6, top + rowHeight / 2 - 1);
    }
  }
}

/**
 * A process's heading has a bar for as long as it lived, with its command line.
 * @param {Scene} scene
 * @param {Row[]} rows
 */
export function paintLives(scene, rows) {
  const { theme, state } = scene;
  for (const { group, top, height } of rows.filter((row) => !row.track)) {
    for (const lane of group.lives) {
      const life = { lane, index: lane.first };
      const [left, width] = scene.extent(state.periodOf(life), 2);
      const isMarked = state.item?.lane === lane || state.matches?.[life.index];
      scene.fill(theme.accent, left, top + 3, width, height - 7, isMarked ? 0.4 : 0.15);
      if (left + width < 0 || left > scene.width || group.lives.length > 1) continue;
      const x = Math.max(left, 0) + 4;
      scene.write(labelOf(state.trace, life), theme.ink, x, top + height / 2 - 1, scene.width - x);
    }
  }
}

/** @param {Scene} scene */
function paintRange(scene) {
  if (!scene.state.range) return;
  const [left, width] = scene.extent(scene.state.range);
  scene.fill(scene.theme.accent, left, scene.top, width, scene.height, 0.12);
  for (const x of [left, left + width - 1])
    scene.fill(scene.theme.accent, x, scene.top, 1, scene.height);
}

/** @param {Scene} scene */
export function paintSelection(scene) {
  const { context, items, state } = scene;
  paintRange(scene);
  if (!state.item) return;
  const { lane, index } = state.item;
  const band = state.layout.rowOf.get(lane.track)?.bands.find((other) => other.lane === lane);
  if (!band) return;
  const [left, width] = scene.extent({ from: items.start[index], to: items.end[index] });
  Object.assign(context, { strokeStyle: scene.theme.ink, lineWidth: 2 });
  context.strokeRect(
    left - 1,
    band.top + items.row[index] * band.rowHeight - 1,
    width + 2,
    band.rowHeight + 1,
  );
}

/**
 * Where the length of the chosen range is written, if that is in view.
 * @param {Scene} scene
 */
function badgeOf(scene) {
  const { range } = scene.state;
  if (!range || range.to < scene.period.from || range.from > scene.period.to) return null;
  const [left, width] = scene.extent(range);
  const text = formatDuration(range.to - range.from);
  const size = scene.context.measureText(text).width + 12;
  return { text, size, left: Math.max(Math.min(left + (width - size) / 2, scene.width - size), 0) };
}

/** @param {Scene} scene */
export function paintAxis(scene) {
  const { theme, height } = scene;
  const { step, times } = ticksOf(scene);
  const badge = badgeOf(scene);
  for (const time of times) {
    const x = Math.round(scene.x(time));
    scene.fill(theme.line, x, 4, 1, height);
    const label = formatTime(time, step);
    const right = x + 5 + scene.context.measureText(label).width;
    const isCovered = badge && x < badge.left + badge.size && right + 3 > badge.left;
    if (right <= scene.width && !isCovered) scene.write(label, theme.faint, x + 5, height / 2);
  }
  paintRange(scene);
  if (!badge) return;
  scene.fill(theme.accent, badge.left, 3, badge.size, height - 6);
  scene.write(badge.text, theme.paper, badge.left + 6, height / 2);
}

/**
 * The chosen span's critical path, as one line of time.
 * @param {Scene} scene
 */
export function paintPathStrip(scene) {
  for (const segment of scene.state.path?.segments ?? []) {
    const [left, width] = scene.extent(segment, 0.5);
    scene.fill(
      stateColour(segment.state),
      left,
      3,
      width - (width > 4 ? 0.5 : 0),
      scene.height - 6,
    );
    const x = Math.max(left, 0) + 4;
    const label = `${segment.comm}: ${segment.state}${segment.call && ` in ${segment.call}`}`;
    if (width > 30) scene.write(label, "#171b24", x, scene.height / 2, left + width - x - 2);
  }
}

/**
 * For each column of pixels: the time on CPUs, or where that is not known the number of items.
 * @param {Scene} scene
 */
function measureActivity(scene) {
  const { start, end, amount, count } = scene.items;
  const { lanes } = scene.state.trace;
  const runs = lanes.filter((lane) => lane.kind === LANE.runs);
  const sums = new Float64Array(scene.width);
  const events = lanes.filter(({ kind }) => kind !== LANE.levels && kind !== LANE.lives);
  for (const lane of runs.length ? runs : events) {
    for (let index = lane.first; index < lane.end; index++) {
      const left = scene.x(start[index]);
      const right = Math.max(runs.length ? scene.x(end[index]) : 0, left + 0.001);
      const density = (runs.length ? amount[index] : count[index]) / (right - left);
      for (
        let column = Math.max(Math.floor(left), 0);
        column < Math.min(right, scene.width);
        column++
      ) {
        sums[column] += (Math.min(right, column + 1) - Math.max(left, column)) * density;
      }
    }
  }
  const most = Math.max(...sums, Number.MIN_VALUE);
  return sums.map((sum) => sum / most);
}

/** @param {Scene} scene */
export function paintOverview(scene) {
  const { context, theme, height, state } = scene;
  if (activity.length !== scene.width) activity = measureActivity(scene);
  activity.forEach((share, column) => {
    scene.fill(theme.faint, column, height, 1, -share * (height - 9), 0.4);
  });
  paintLosses(scene);
  for (const span of state.slowest) {
    const [left, width] = scene.extent(span, 3);
    scene.fill(theme.path, left, 3, width, 3);
  }
  const [left, width] = scene.extent(state.view, 3);
  scene.fill(theme.accent, left, 0, width, height, 0.13);
  Object.assign(context, { strokeStyle: theme.accent, lineWidth: 1 });
  context.strokeRect(left + 0.5, 0.5, width - 1, height - 1);
}

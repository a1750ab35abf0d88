// What joins tracks: wake-ups, flows between jobs, and the critical path.
import { LANE, TRACK, detailOf, fieldOf, firstAtLeast, indexesIn } from "./model.js";

/** @import { Row } from "./layout.js" */
/** @import { Item, Trace } from "./model.js" */
/** @import { Scene } from "./scene.js" */
/** @typedef {{ from: number, fromY: number, to: number, toY: number }} Arrow */

/** With more in view than this, only those of the chosen item are drawn. */
const ARROWS_MAX = 120;

/** @type {WeakMap<Trace, [Item, Item][]>} */
const knownFlows = new WeakMap();

/**
 * The pairs of jobs in which the second depends on the first.
 * @param {Trace} trace
 */
export function flowsOf(trace) {
  const known = knownFlows.get(trace);
  if (known) return known;
  const flowLanes = trace.lanes.filter((lane) => lane.kind === LANE.flows);
  /** @type {Map<string, Item>} */
  const jobs = new Map();
  for (const lane of flowLanes.length ? trace.lanes : []) {
    if (lane.track.kind !== TRACK.jobs || lane.kind !== LANE.spans) continue;
    for (let index = lane.first; index < lane.end; index++) {
      const id = fieldOf(detailOf(trace, index), "span_id");
      if (id) jobs.set(`${lane.track.pid} ${id}`, { lane, index });
    }
  }
  /** @type {[Item, Item][]} */
  const flows = [];
  for (const lane of flowLanes) {
    for (let index = lane.first; index < lane.end; index++) {
      const detail = detailOf(trace, index);
      const [from, to] = ["from", "to"].map((end) =>
        jobs.get(`${lane.track.pid} ${fieldOf(detail, end)}`),
      );
      if (from && to) flows.push([from, to]);
    }
  }
  knownFlows.set(trace, flows);
  return flows;
}

/**
 * @param {Scene} scene
 * @param {Arrow[]} arrows
 * @param {string} colour
 */
function paintArrows(scene, arrows, colour, alpha = 1) {
  const { context } = scene;
  Object.assign(context, {
    strokeStyle: colour,
    fillStyle: colour,
    globalAlpha: alpha,
    lineWidth: 1,
  });
  for (const { from, fromY, to, toY } of arrows) {
    const [fromX, toX] = [scene.x(from), scene.x(to)];
    const angle = Math.atan2(toY - fromY, toX - fromX);
    context.beginPath();
    context.moveTo(fromX, fromY);
    context.lineTo(toX, toY);
    context.stroke();
    context.beginPath();
    context.moveTo(toX, toY);
    for (const side of [-0.4, 0.4]) {
      context.lineTo(toX - 7 * Math.cos(angle + side), toY - 7 * Math.sin(angle + side));
    }
    context.fill();
    context.fillRect(fromX - 1.5, fromY - 1.5, 3, 3);
  }
  context.globalAlpha = 1;
}

/**
 * From the waker to where the thread next ran, or to the wake-up itself if that is not known.
 * @param {Scene} scene
 * @param {Item} wake
 * @returns {Arrow[]} One or none.
 */
function wakeArrow({ items, state }, { lane, index }) {
  const fromY = state.layout.middleOf(state.trace.tracks[items.key[index] - 1]);
  const toY = state.layout.middleOf(lane.track);
  if (fromY === undefined || toY === undefined || fromY === toY || items.count[index] > 1)
    return [];
  const from = items.start[index];
  const states = lane.track.lanes[LANE.states];
  const next = states ? firstAtLeast(items.start, states, from) : -1;
  const isKnown =
    states && next < states.end && items.start[next] === from && items.count[next] === 1;
  const waited = isKnown && state.trace.names[items.key[next]].label === "runnable";
  return [{ from, fromY, to: waited ? items.end[next] : from, toY }];
}

/**
 * The wake-ups that ended or began the item, or came while it lasted.
 * @param {Trace} trace
 * @param {Item} item
 * @returns {Item[]}
 */
function wakesOf({ items }, { lane, index }) {
  const wakes = lane.track.lanes[LANE.wakes];
  if (!wakes || items.count[index] > 1) return [];
  const [first, last] = indexesIn(items, wakes, { from: items.start[index], to: items.end[index] });
  const length = Math.min(last - first, ARROWS_MAX);
  return Array.from({ length }, (_, offset) => ({ lane: wakes, index: first + offset }));
}

/**
 * @param {Scene} scene
 * @param {Row[]} rows
 */
function wakesInView(scene, rows) {
  const wakes = [];
  for (const row of rows) {
    const lane = row.track?.lanes[LANE.wakes];
    if (!lane) continue;
    const [first, last] = indexesIn(scene.items, lane, scene.period);
    if (wakes.length + last - first > ARROWS_MAX) return [];
    for (let index = first; index < last; index++) wakes.push({ lane, index });
  }
  return wakes;
}

/** @param {Scene} scene */
function flowArrows({ items, state, period }) {
  const inView = flowsOf(state.trace).filter(
    ([from, to]) => items.start[from.index] <= period.to && items.end[to.index] >= period.from,
  );
  const isShown = (/** @type {Item} */ end) =>
    inView.length <= ARROWS_MAX || end.index === state.item?.index;
  return inView
    .filter((ends) => ends.some(isShown))
    .flatMap((ends) => {
      const [fromY, toY] = ends.map(({ lane, index }) =>
        state.layout.middleOf(lane.track, LANE.spans, items.row[index]),
      );
      if (fromY === undefined || toY === undefined) return [];
      return [{ from: items.end[ends[0].index], fromY, to: items.start[ends[1].index], toY }];
    });
}

/** @param {Scene} scene */
function paintPath(scene) {
  const { context, state } = scene;
  const line = new Path2D();
  let isJoined = false;
  state.path?.segments.forEach((segment, index) => {
    const y = state.layout.middleOf(state.pathTracks[index]);
    const [left, width] = scene.extent(segment, 0);
    if (y !== undefined) {
      line[isJoined ? "lineTo" : "moveTo"](left, y - 0.5);
      line.lineTo(left + width, y - 0.5);
    }
    isJoined = y !== undefined;
  });
  context.lineJoin = "round";
  Object.assign(context, { strokeStyle: scene.theme.path, lineWidth: 2.5 }).stroke(line);
}

/**
 * @param {Scene} scene
 * @param {Row[]} rows
 */
export function paintLinks(scene, rows) {
  const { state, theme } = scene;
  const toArrows = (/** @type {Item[]} */ wakes) => wakes.flatMap((wake) => wakeArrow(scene, wake));
  paintArrows(scene, toArrows(wakesInView(scene, rows)), theme.ink, 0.4);
  paintArrows(scene, flowArrows(scene), theme.accent);
  paintPath(scene);
  if (state.item) paintArrows(scene, toArrows(wakesOf(state.trace, state.item)), theme.ink);
}

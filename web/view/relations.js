// What an item has to do with others: the wait in it, its critical path, a process's family.
import {
  LANE,
  TRACK,
  detailOf,
  fieldOf,
  firstAtLeast,
  hostOf,
  indexesIn,
  localId,
} from "./model.js";

/** @import { Item, Lane, SlowSpan, Trace } from "./model.js" */

/**
 * Whether it is a single system call, or a single state off the CPU.
 * @param {Trace} trace
 * @param {Lane} lane
 * @param {number} index
 */
function mayWait({ items, names }, { kind }, index) {
  const isOffCpu = kind === LANE.states && names[items.key[index]].label !== "running";
  return (kind === LANE.calls || isOffCpu) && items.count[index] === 1;
}

/**
 * The index of the long wait that an item is spent in; or -1.
 * @param {Trace} trace
 * @param {Lane} lane
 * @param {number} index
 */
export function waitIn(trace, lane, index) {
  const waits = lane.track.kind === TRACK.thread && lane.track.lanes[LANE.waits];
  const { items } = trace;
  if (!waits || !mayWait(trace, lane, index)) return -1;
  const middle = (items.start[index] + items.end[index]) / 2;
  const [first, last] = indexesIn(items, waits, { from: middle, to: middle });
  return last === first + 1 && items.count[first] === 1 ? first : -1;
}

/**
 * The index of the last wake-up during an item; or -1.
 * @param {Trace} trace
 * @param {Lane} lane
 * @param {number} index
 */
export function wakeOf(trace, lane, index) {
  const wakes = lane.track.lanes[LANE.wakes];
  const { items } = trace;
  if (!wakes || !mayWait(trace, lane, index)) return -1;
  const last = firstAtLeast(items.start, wakes, items.end[index] + 0.5) - 1;
  return last >= wakes.first && items.start[last] >= items.start[index] ? last : -1;
}

/**
 * The critical paths, by the indexes of the items that they are of.
 * @param {Trace} trace
 */
export function findPathItems({ facts, lanes, items, names }) {
  /** @type {Map<number, SlowSpan>} */
  const paths = new Map();
  const requests = lanes.filter(({ kind }) => kind === LANE.requests);
  const others = lanes.filter(({ kind }) => kind === LANE.spans || kind === LANE.calls);
  for (const path of facts.paths) {
    for (const lane of path.role ? requests : others) {
      if (lane.track.pid !== path.pid && lane.track.kind !== TRACK.others) continue;
      if (lane.track.kind === TRACK.thread && lane.track.id !== path.tid) continue;
      let index = firstAtLeast(items.start, lane, path.from);
      for (; index < lane.end && items.start[index] === path.from; index++) {
        const isSame = items.end[index] === path.to && items.count[index] === 1;
        if (
          !isSame ||
          paths.has(index) ||
          fieldOf(names[items.key[index]], "request") !== path.role
        )
          continue;
        paths.set(index, path);
        break;
      }
    }
  }
  return paths;
}

/**
 * The lives of the process that made this one, and of those that this one made.
 * @param {Trace} trace
 * @param {Item} life
 */
export function familyOf(trace, life) {
  const { start, end } = trace.items;
  /** @type {(parent: Item, child: Item) => boolean} */
  const made = (parent, child) =>
    start[parent.index] <= start[child.index] &&
    start[child.index] <= end[parent.index] &&
    hostOf(parent.lane.track.pid) === hostOf(child.lane.track.pid) &&
    fieldOf(detailOf(trace, child.index), "parent") === localId(parent.lane.track.pid);
  const lives = trace.lanes
    .filter(({ kind }) => kind === LANE.lives)
    .map((lane) => ({ lane, index: lane.first }));
  return {
    parent: lives.find((other) => made(other, life)),
    children: lives.filter((other) => made(life, other)),
  };
}

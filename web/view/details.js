// All that is known of the chosen item.
import { make, makeButton } from "./dom.js";
import { formatCount, formatDuration, formatLevel, formatTime } from "./format.js";
import { LANE, TRACK, detailOf, framesOf, indexesIn, labelOf, localId, titleOf } from "./model.js";
import { flowsOf, wakesOf } from "./paint_links.js";
import { goToItem } from "./search.js";

/** @import { Child } from "./dom.js" */
/** @import { Frame, Item, Trace } from "./model.js" */
/** @import { State } from "./state.js" */
/** @typedef {[string, Child][]} Fields */

/** @param {Fields} fields */
export function makeFields(fields) {
  return make(
    "dl",
    "",
    ...fields.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]),
  );
}

/**
 * @param {Trace} trace
 * @param {number} node
 */
export function makeStack(trace, node) {
  const frames = framesOf(trace, node);
  const makeLine = (/** @type {Frame} */ { name, place }) =>
    make("div", "", name, make("small", "", place));
  const inKernel = frames.findIndex((frame) => !frame.isKernel);
  if (inKernel < 2) return make("div", "stack", ...frames.map(makeLine));
  const summary = make("summary", "", `${inKernel} frames in the kernel`);
  const folded = make("details", "faint", summary, ...frames.slice(0, inKernel).map(makeLine));
  return make("div", "stack", folded, ...frames.slice(inKernel).map(makeLine));
}

/**
 * @param {Trace} trace
 * @param {Item} item
 * @returns {Fields}
 */
function measuresOf({ items }, { lane, index }) {
  const length = items.end[index] - items.start[index];
  const isLevel = lane.kind === LANE.levels;
  const format = (/** @type {number} */ value) =>
    isLevel ? formatLevel(lane.track, value) : formatDuration(value);
  if (items.count[index] === 1) {
    if (isLevel) return [["value", format(items.amount[index])]];
    return length ? [["duration", `${format(length)} (${formatCount(length)} ns)`]] : [];
  }
  /** @type {Fields} */
  const fields = [
    ["summary of", `${formatCount(items.count[index])}, within ${formatDuration(length)}`],
  ];
  if (isLevel)
    fields.push(["values", `${format(items.least[index])} to ${format(items.most[index])}`]);
  else if (items.amount[index])
    fields.push(["in all", format(items.amount[index])], ["longest", format(items.most[index])]);
  const [from, to] = [items.start[index], items.end[index]].map((time) =>
    formatTime(Math.max(time, 0)).replace(" ", ""),
  );
  return [...fields, ["to see each", make("code", "", `weft view --from ${from} --to ${to}`)]];
}

/**
 * @param {State} state
 * @param {Item} item
 * @returns {Fields}
 */
function linksOf(state, item) {
  const { trace } = state;
  const { start, end } = trace.items;
  /** @type {Fields} */
  const fields = [];
  const wakes = [LANE.states, LANE.calls].includes(item.lane.kind) ? wakesOf(trace, item) : [];
  const waker = wakes.length ? detailOf(trace, wakes[wakes.length - 1].index).label : "";
  if (waker && labelOf(trace, item) !== "running") fields.push(["woken by", waker]);
  for (const ends of flowsOf(trace)) {
    const own = ends.findIndex(({ index }) => index === item.index);
    if (own < 0) continue;
    const other = ends[1 - own];
    fields.push([
      own ? "depends on" : "needed by",
      makeButton("link", () => goToItem(state, other), labelOf(trace, other)),
    ]);
  }
  const slow = trace.facts.slowest.find(
    ({ from, to }) => from === start[item.index] && to === end[item.index],
  );
  if (slow)
    fields.push([
      "why",
      makeButton("link", () => state.selectPath(slow), "show its critical path"),
    ]);
  return fields;
}

/**
 * A state or a system call without a stack of its own has that of the wait in it.
 * @param {Trace} trace
 * @param {Item} item
 */
function stackOf(trace, item) {
  const { items } = trace;
  const { lane, index } = item;
  if (lane.kind === LANE.samples) return items.key[index];
  const waits = lane.track.kind === TRACK.thread && lane.track.lanes[LANE.waits];
  const mayWait =
    lane.kind === LANE.calls || (lane.kind === LANE.states && labelOf(trace, item) !== "running");
  if (items.stack[index] || !waits || !mayWait || items.count[index] > 1) return items.stack[index];
  const middle = (items.start[index] + items.end[index]) / 2;
  const [first, last] = indexesIn(items, waits, { from: middle, to: middle });
  return last === first + 1 && items.count[first] === 1 ? items.key[first] : 0;
}

/** @param {State} state */
export function makeDetails(state) {
  const { trace, item } = state;
  if (!item) return make("p", "empty", "Click anything on the timeline to see what it is.");
  const { lane, index } = item;
  const { track } = lane;
  const hasName = ![LANE.runs, LANE.samples, LANE.levels].includes(lane.kind);
  const name = hasName ? trace.names[trace.items.key[index]] : track.name;
  const label = labelOf(trace, item);
  /** @type {Fields} */
  const fields = [
    track.kind === TRACK.thread
      ? ["thread", `${titleOf(track)} ${localId(track.pid)}/${localId(track.id)}`]
      : ["track", titleOf(track)],
    ["start", formatTime(trace.items.start[index])],
    ...measuresOf(trace, item),
    ...(hasName && name.label !== label ? /** @type {Fields} */ ([["event", name.label]]) : []),
    ...linksOf(state, item),
  ];
  const own = [...detailOf(trace, index).fields, ...name.fields];
  const stack = stackOf(trace, item);
  return make(
    "div",
    "columns",
    make("section", "", make("h2", "", label), makeFields(fields)),
    ...(own.length ? [make("section", "", make("h3", "", "Fields"), makeFields(own))] : []),
    ...(stack ? [make("section", "", make("h3", "", "Stack"), makeStack(trace, stack))] : []),
  );
}

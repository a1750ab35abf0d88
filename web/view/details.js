// All that is known of the chosen item.
import { make, makeButton } from "./dom.js";
import { formatCount, formatDuration, formatLevel, formatTime } from "./format.js";
import { LANE, TRACK, detailOf, fieldOf, framesOf, labelOf, localId, titleOf } from "./model.js";
import { flowsOf } from "./paint_links.js";
import { familyOf, waitIn, wakeOf } from "./relations.js";

/** @import { Child } from "./dom.js" */
/** @import { Frame, Item, Trace } from "./model.js" */
/** @import { State } from "./state.js" */
/** @typedef {[string, Child][]} Fields */

const CHILDREN_MAX = 50;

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
 * The command for a page of the item's time alone.
 * @param {Trace["items"]} items
 * @param {number} index
 */
function makeCommand(items, index) {
  const [from, to] = [items.start[index], items.end[index]].map((time) =>
    formatTime(Math.max(time, 0)).replace(" ", ""),
  );
  return make("code", "", `weft view --from ${from} --to ${to}`);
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
  return [...fields, ["to see each", makeCommand(items, index)]];
}

/**
 * @param {State} state
 * @param {Item} item
 * @returns {Fields}
 */
function linksOf(state, item) {
  const { trace } = state;
  /** @type {Fields} */
  const fields = [];
  const wake = wakeOf(trace, item.lane, item.index);
  const waker = wake < 0 ? "" : detailOf(trace, wake).label;
  if (waker) fields.push(["woken by", waker]);
  for (const ends of flowsOf(trace)) {
    const own = ends.findIndex(({ index }) => index === item.index);
    if (own < 0) continue;
    const other = ends[1 - own];
    fields.push([
      own ? "depends on" : "needed by",
      makeButton("link", () => state.goTo(other), labelOf(trace, other)),
    ]);
  }
  const path = state.pathOf.get(item.index);
  if (path) {
    const link = makeButton("link", () => state.selectPath(path), "show its critical path");
    fields.push(["why", make("span", "", path.shares.at(0)?.sentence ?? "", " ", link)]);
  } else if (item.lane.kind === LANE.requests && trace.items.count[item.index] === 1) {
    fields.push(["for its critical path", makeCommand(trace.items, item.index)]);
  }
  return fields;
}

/**
 * @param {string} title
 * @param {Child} content
 */
function makeSection(title, content) {
  return make("section", "", make("h3", "", title), content);
}

/**
 * @param {State} state
 * @param {Item} life
 */
function makeProcessDetails(state, life) {
  const { trace } = state;
  const { from, to } = state.periodOf(life);
  const [name, detail] = [trace.names[trace.items.key[life.index]], detailOf(trace, life.index)];
  const { parent, children } = familyOf(trace, life);
  const nameOf = (/** @type {Item} */ { lane: { track } }) =>
    `${titleOf(track)} ${localId(track.pid)}`;
  const makeLink = (/** @type {Item} */ other) =>
    make(
      "div",
      "",
      makeButton("link", () => state.goTo(other), nameOf(other)),
    );
  /** @type {Fields} */
  const fields = [
    ["command", fieldOf(detail, "command") ?? "not in the trace"],
    ["parent", parent ? makeLink(parent) : (fieldOf(detail, "parent") ?? "not in the trace")],
    ["began", fieldOf(name, "began") ?? formatTime(from)],
    ["ended", fieldOf(name, "ended") ?? formatTime(to)],
    ["lifetime", (name.fields.length ? "at least " : "") + formatDuration(to - from)],
  ];
  const links = make("div", "", ...children.slice(0, CHILDREN_MAX).map(makeLink));
  if (children.length > CHILDREN_MAX)
    links.append(`and ${formatCount(children.length - CHILDREN_MAX)} more`);
  return make(
    "div",
    "columns",
    make("section", "", make("h2", "", nameOf(life)), makeFields(fields)),
    ...(children.length ? [makeSection("Children", links)] : []),
  );
}

/** @param {State} state */
export function makeDetails(state) {
  const { trace, item } = state;
  if (!item) return make("p", "empty", "Click anything on the timeline to see what it is.");
  const { lane, index } = item;
  if (lane.kind === LANE.lives) return makeProcessDetails(state, item);
  const { track } = lane;
  const { key, start, stack } = trace.items;
  const hasName = ![LANE.runs, LANE.samples, LANE.levels].includes(lane.kind);
  const name = hasName ? trace.names[key[index]] : track.name;
  const label = labelOf(trace, item);
  /** @type {Fields} */
  const fields = [
    track.kind === TRACK.thread
      ? ["thread", `${titleOf(track)} ${localId(track.pid)}/${localId(track.id)}`]
      : ["track", titleOf(track)],
    ["start", formatTime(start[index])],
    ...measuresOf(trace, item),
    ...(hasName && name.label !== label ? /** @type {Fields} */ ([["event", name.label]]) : []),
    ...linksOf(state, item),
  ];
  const own = [...detailOf(trace, index).fields, ...name.fields];
  const wait = waitIn(trace, lane, index);
  const ofWait = wait < 0 ? [] : detailOf(trace, wait).fields;
  // A state or a system call without a stack of its own has that of the wait in it.
  const node = lane.kind === LANE.samples ? key[index] : stack[index] || (wait < 0 ? 0 : key[wait]);
  return make(
    "div",
    "columns",
    make("section", "", make("h2", "", label), makeFields(fields)),
    ...(own.length ? [makeSection("Fields", makeFields(own))] : []),
    ...(node ? [makeSection("Stack", makeStack(trace, node))] : []),
    ...(ofWait.length ? [makeSection("Wait", makeFields(ofWait))] : []),
  );
}

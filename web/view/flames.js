// Flame graphs of the chosen range, with the callers at the top.
import { hashOf } from "./colours.js";
import { keyed, make, makeButton } from "./dom.js";
import { formatCount, formatDuration, formatShare } from "./format.js";
import { LANE, framesOf, indexesIn, threadNameOf } from "./model.js";

/** @import { State } from "./state.js" */

/**
 * @typedef {object} Call
 * @property {string} name
 * @property {"thread" | "user" | "kernel"} kind
 * @property {number} weight
 * @property {?Call} caller
 * @property {Map<string, Call>} callees
 */

const ROW_HEIGHT = 17;
const NARROWEST = 0.0015;
const BOXES_MAX = 6000;
const HOTTEST_NAMED = 3;

/**
 * @param {Call} caller
 * @param {string} name
 * @param {Call["kind"]} kind
 * @param {number} weight
 */
function addCall(caller, name, kind, weight) {
  const call = caller.callees.get(kind + name) ?? {
    name,
    kind,
    weight: 0,
    caller,
    callees: new Map(),
  };
  caller.callees.set(kind + name, call);
  call.weight += weight;
  return call;
}

/**
 * A wait counts for the part of it in the range, and a summary whole if it starts there.
 * @param {State} state
 * @param {number} kind
 */
function buildTree({ trace, range, thread, whole }, kind) {
  const { start, end, count, amount, key } = trace.items;
  const { from, to } = range ?? { from: whole.from, to: whole.to + 1 };
  /** @type {Call} */
  const root = { name: "all", kind: "thread", weight: 0, caller: null, callees: new Map() };
  for (const lane of trace.lanes) {
    if (lane.kind !== kind || (thread && lane.track !== thread)) continue;
    /** @type {Map<number, number>} */
    const weights = new Map();
    const [first, last] = indexesIn(trace.items, lane, { from, to });
    for (let index = first; index < last; index++) {
      const isCut = kind === LANE.waits && count[index] === 1;
      const weight = isCut
        ? Math.min(end[index], to) - Math.max(start[index], from)
        : (kind === LANE.waits ? amount : count)[index];
      if (isCut ? weight > 0 : start[index] >= from && start[index] < to) {
        weights.set(key[index], (weights.get(key[index]) ?? 0) + weight);
      }
    }
    for (const [node, weight] of weights) {
      root.weight += weight;
      let call = addCall(root, threadNameOf(trace, lane.track, node), "thread", weight);
      for (const { name, isKernel } of framesOf(trace, node).reverse()) {
        call = addCall(call, name, isKernel ? "kernel" : "user", weight);
      }
    }
  }
  return root;
}

/**
 * @param {Call} call
 * @param {boolean} isOffCpu
 */
function colourOf({ name, kind }, isOffCpu) {
  const blend = (hashOf(name) % 256) / 256;
  if (kind === "thread" || name.startsWith("[")) return "hsl(220 12% 80%)";
  if (kind === "kernel") return `hsl(${105 + 30 * blend} 42% 72%)`;
  return isOffCpu ? `hsl(${200 + 20 * blend} 75% 77%)` : `hsl(${20 + 26 * blend} 92% 70%)`;
}

/**
 * A call's place in the tree, in a form that outlasts the tree: the hashes of its stack.
 * @param {Call} call
 * @returns {string}
 */
function placeOf({ caller, kind, name }) {
  return caller ? `${placeOf(caller)}.${hashOf(kind + name).toString(36)}` : "";
}

/**
 * The call at that place. In another range it may be missing, and its nearest caller stands in.
 * @param {Call} root
 * @param {string} place
 */
function callAt(root, place) {
  let call = root;
  for (const hash of place.split(".").slice(1)) {
    const callee = [...call.callees].find(([key]) => hashOf(key).toString(36) === hash);
    if (!callee) break;
    call = callee[1];
  }
  return call;
}

/**
 * The functions in which most of the weight ends, each with its call that has most of that. The
 * kernel's part counts for the function that entered it.
 * @param {Call} top
 */
function hottestUnder(top) {
  /** @type {Map<string, { call: Call, most: number, weight: number }>} */
  const functions = new Map();
  const calls = [top];
  for (const call of calls) {
    let own = call.weight;
    for (const callee of call.callees.values()) {
      if (call.kind === "user" && callee.kind === "kernel") continue;
      own -= callee.weight;
      calls.push(callee);
    }
    if (own <= 0) continue;
    const sum = functions.get(call.name) ?? { call, most: 0, weight: 0 };
    if (own > sum.most) Object.assign(sum, { call, most: own });
    sum.weight += own;
    functions.set(call.name, sum);
  }
  return [...functions.values()].sort((a, b) => b.weight - a.weight).slice(0, HOTTEST_NAMED);
}

/** @param {Call} chosen It fills the width, under its callers. */
function layOutBoxes(chosen) {
  /** @type {{ call: Call, depth: number, left: number, isCaller?: boolean }[]} */
  const boxes = [];
  for (let call = /** @type {?Call} */ (chosen); call; call = call.caller)
    boxes.unshift({ call, depth: 0, left: 0, isCaller: call !== chosen });
  boxes.forEach((box, depth) => (box.depth = depth));
  for (let next = boxes.length - 1; next < boxes.length && boxes.length < BOXES_MAX; next++) {
    let { left } = boxes[next];
    for (const call of [...boxes[next].call.callees.values()].sort((a, b) => b.weight - a.weight)) {
      if (call.weight / chosen.weight >= NARROWEST)
        boxes.push({ call, depth: boxes[next].depth + 1, left });
      left += call.weight / chosen.weight;
    }
  }
  return boxes;
}

/**
 * The panel scrolls to the box of class "hot".
 * @param {State} state
 * @param {number} kind LANE.samples or LANE.waits.
 */
export function makeFlameGraph(state, kind) {
  const isOffCpu = kind === LANE.waits;
  const root = buildTree(state, kind);
  if (!root.weight)
    return make("p", "empty", `There are no ${isOffCpu ? "long waits" : "samples"} here.`);
  const weigh = (/** @type {Call} */ { weight }) =>
    isOffCpu ? formatDuration(weight) : formatCount(weight, "sample");
  const chosen = callAt(root, state.within.get(state.tab) ?? "");
  const hottest = hottestUnder(chosen);
  const hot = chosen === root ? hottest[0].call : chosen;
  const boxes = layOutBoxes(chosen);
  const graph = make("div", "flames");
  graph.style.height = `${(boxes[boxes.length - 1].depth + 1) * ROW_HEIGHT}px`;
  for (const { call, depth, left, isCaller } of boxes) {
    const box = graph.appendChild(
      make("div", isCaller ? "caller" : call === hot ? "hot" : "", call.name),
    );
    box.title = `${call.name}: ${weigh(call)}, ${formatShare(call.weight / root.weight)}`;
    box.addEventListener("click", () => state.enter(placeOf(call)));
    Object.assign(box.style, {
      top: `${depth * ROW_HEIGHT}px`,
      left: `${100 * left}%`,
      width: `${100 * Math.min(call.weight / chosen.weight, 1)}%`,
      background: colourOf(call, isOffCpu),
    });
  }
  const caption = make("p", "caption", `${weigh(root)}${isOffCpu ? " of long waits" : ""}.`);
  if (chosen !== root) {
    const zoom = `Zoomed to ${chosen.name}: ${formatShare(chosen.weight / root.weight)}`;
    caption.append(
      make("b", "title", zoom),
      makeButton("link", () => state.enter(null), "Reset zoom"),
    );
  }
  const links = hottest.map(({ call, weight }) => {
    const text = `${call.name} ${formatShare(weight / root.weight)}`;
    return keyed(
      call.name,
      makeButton("link title", () => state.enter(placeOf(call)), text),
    );
  });
  caption.append(
    make("span", "", "Most in:"),
    ...links,
    make("small", "", "Click a frame to zoom; green is the kernel."),
  );
  return make("div", "captioned", caption, make("div", "scrolling", graph));
}

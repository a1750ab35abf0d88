// Flame graphs of the chosen range, with the callers at the top.
import { hashOf } from "./colours.js";
import { make } from "./dom.js";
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
 * @param {HTMLElement} graph
 * @param {Call} chosen It fills the width, under its callers.
 * @param {(call: Call) => string} describe
 * @param {boolean} isOffCpu
 */
function drawTree(graph, chosen, describe, isOffCpu) {
  /** @type {{ call: Call, depth: number, left: number }[]} */
  const boxes = [];
  for (let call = /** @type {?Call} */ (chosen); call; call = call.caller)
    boxes.unshift({ call, depth: 0, left: 0 });
  boxes.forEach((box, depth) => (box.depth = depth));
  for (let next = boxes.length - 1; next < boxes.length && boxes.length < BOXES_MAX; next++) {
    let { left } = boxes[next];
    for (const call of [...boxes[next].call.callees.values()].sort((a, b) => b.weight - a.weight)) {
      if (call.weight / chosen.weight >= NARROWEST)
        boxes.push({ call, depth: boxes[next].depth + 1, left });
      left += call.weight / chosen.weight;
    }
  }
  graph.style.height = `${(boxes[boxes.length - 1].depth + 1) * ROW_HEIGHT}px`;
  graph.replaceChildren();
  for (const { call, depth, left } of boxes) {
    const box = graph.appendChild(make("div", "", call.name));
    box.title = describe(call);
    box.addEventListener("click", () => drawTree(graph, call, describe, isOffCpu));
    Object.assign(box.style, {
      top: `${depth * ROW_HEIGHT}px`,
      left: `${100 * left}%`,
      width: `${100 * Math.min(call.weight / chosen.weight, 1)}%`,
      background: colourOf(call, isOffCpu),
    });
  }
}

/**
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
  const describe = (/** @type {Call} */ call) =>
    `${call.name}: ${weigh(call)}, ${formatShare(call.weight / root.weight)}`;
  const graph = make("div", "flames");
  drawTree(graph, root, describe, isOffCpu);
  const caption = `${weigh(root)}${isOffCpu ? " of long waits" : ""}. Click a frame to zoom; green is the kernel.`;
  return make("div", "", make("p", "caption", caption), graph);
}

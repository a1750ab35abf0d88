// The trace as the page holds it. An item is an index into the columns of `Items`.

/** As `enum track_kind` and `enum lane_kind` in src/output/view/chart.h. */
export const TRACK = { machine: 0, cpu: 1, thread: 2, jobs: 3, channel: 4, counter: 5, others: 6, requests: 7 };
export const LANE = {
  states: 0,
  calls: 1,
  spans: 2,
  marks: 3,
  samples: 4,
  waits: 5,
  wakes: 6,
  runs: 7,
  losses: 8,
  flows: 9,
  levels: 10,
  requests: 11,
  throttling: 12,
  lives: 13,
};

/** These are not drawn as items, but shown as part of others. */
export const HIDDEN_LANES = [LANE.waits, LANE.wakes];

/** The ids of merged traces are set apart by these: see src/model/host.h. */
const ID_STRIDE = 10_000_000;
const CPU_STRIDE = 10_000;

/**
 * Times are nanoseconds from the trace's start. An item whose count is above 1 is a summary.
 * @typedef {object} Items
 * @property {Float64Array} start
 * @property {Float64Array} end
 * @property {Float64Array} reach The latest end so far in the lane, by which it is searched.
 * @property {Float64Array} count
 * @property {Float64Array} amount The sum of the durations, or a counter's last value.
 * @property {Float64Array} most The longest duration, or a counter's greatest value.
 * @property {Float64Array} least A counter's least value, or the time that requests were queued.
 * @property {Uint32Array} key
 * @property {Uint32Array} detail
 * @property {Uint32Array} stack
 * @property {Uint8Array} row How deep a span is nested, or which row a request is in.
 */

/**
 * @typedef {object} Lane Items in the order of their starts.
 * @property {number} kind
 * @property {Track} track
 * @property {number} first
 * @property {number} end One past its last item.
 * @property {number} rows
 */

/**
 * @typedef {object} Track
 * @property {number} number
 * @property {number} kind
 * @property {number} pid Or -1.
 * @property {number} id A thread's or a CPU's, or -1.
 * @property {Described} name
 * @property {(Lane | undefined)[]} lanes By kind.
 * @property {number} from The start of its first item.
 * @property {number} ended When its thread did, or all those of a counter's process; or Infinity.
 */

/** @typedef {{ label: string, fields: [string, string][] }} Described */
/** @typedef {{ lane: Lane, index: number }} Item */
/** @typedef {{ from: number, to: number }} Period */
/**
 * One with `isThread` is no frame, but the name that the thread had at the time.
 * @typedef {{ name: string, place: string, isKernel: boolean, isThread: boolean }} Frame
 */

/**
 * @typedef {object} Segment A part of a critical path.
 * @property {number} from
 * @property {number} to
 * @property {number} tid
 * @property {string} comm
 * @property {string} state
 * @property {string} call The system call that the thread was in, or "".
 */

/**
 * @typedef {object} Share All the segments in which one thread did one thing.
 * @property {number} time
 * @property {string} state
 * @property {string} sentence
 * @property {number} stack
 */

/**
 * @typedef {object} SlowSpan
 * @property {string} name
 * @property {number} from
 * @property {number} to
 * @property {number} pid
 * @property {number} tid
 * @property {string} comm
 * @property {string} [role] Of a request: "served" or "made".
 * @property {number} count Of the spans of this name, or 0 if that is not known.
 * @property {number} median
 * @property {Share[]} shares The largest first.
 * @property {string[]} notes What the trace cannot tell.
 * @property {Segment[]} segments
 */

/**
 * @typedef {object} Facts
 * @property {string} title
 * @property {[string, string][]} attributes
 * @property {number} from
 * @property {number} to
 * @property {number} events
 * @property {number} lost
 * @property {number} uncountedLosses
 * @property {boolean} complete
 * @property {number} grain The step of the summaries, or 0.
 * @property {number} leftOut
 * @property {number} folded The number of threads that share one track.
 * @property {boolean} stacksCut
 * @property {SlowSpan[]} paths The slowest spans, and then other requests.
 * @property {number} slowestCount
 */

/**
 * @typedef {object} Texts Numbered from 1; 0 is the empty text.
 * @property {number} count
 * @property {(number: number) => string} at
 */

/**
 * @typedef {object} Trace
 * @property {Facts} facts
 * @property {Described[]} names
 * @property {Texts} details
 * @property {Frame[]} frames
 * @property {Uint32Array} callers For each node of the tree of stacks; 0 at the root.
 * @property {Uint32Array} nodeFrames
 * @property {Track[]} tracks Track number N is at N - 1.
 * @property {Lane[]} lanes
 * @property {Items} items
 */

/**
 * @param {string} text A label, and then lines of a field's name, a tab and its value.
 * @returns {Described}
 */
export function parseDescribed(text) {
  const [label, ...lines] = text.split("\n");
  return { label, fields: lines.map((line) => /** @type {[string, string]} */ (line.split("\t"))) };
}

/**
 * @param {Described} described
 * @param {string} name
 */
export function fieldOf(described, name) {
  return described.fields.find((field) => field[0] === name)?.[1];
}

/**
 * @param {Trace} trace
 * @param {number} index
 */
export function detailOf(trace, index) {
  return parseDescribed(trace.details.at(trace.items.detail[index]));
}

/**
 * The first index in the lane at which a rising column is at least `value`.
 * @param {Float64Array} column
 * @param {Lane} lane
 * @param {number} value
 */
export function firstAtLeast(column, lane, value) {
  let low = lane.first;
  for (let high = lane.end; low < high;) {
    const middle = (low + high) >>> 1;
    if (column[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The indexes that hold every item that touches the period, and perhaps some that end before it.
 * @param {Items} items
 * @param {Lane} lane
 * @param {Period} period
 * @returns {[number, number]}
 */
export function indexesIn(items, lane, period) {
  const first = firstAtLeast(items.reach, lane, period.from);
  return [first, Math.max(first, firstAtLeast(items.start, lane, period.to + 0.5))];
}

/**
 * @param {Trace} trace
 * @param {number} node
 * @returns {Frame[]} Leaf first.
 */
export function framesOf(trace, node) {
  const frames = [];
  for (; node; node = trace.callers[node]) frames.push(trace.frames[trace.nodeFrames[node]]);
  return frames.filter((frame) => !frame.isThread);
}

/**
 * What the thread of a sample or a wait was called then, which an exec changes.
 * @param {Trace} trace
 * @param {Track} track
 * @param {number} node
 */
export function threadNameOf(trace, track, node) {
  const frame = trace.frames[trace.nodeFrames[node]];
  return frame?.isThread ? frame.name : titleOf(track);
}

/**
 * A rate is of its own period alone; any other level holds until the next.
 * @param {Track} counter
 */
export function isRate(counter) {
  return fieldOf(counter.name, "shows") === "rate";
}

/**
 * The number that a process or a thread had on its own machine.
 * @param {number} id
 */
export function localId(id) {
  return String(id % ID_STRIDE);
}

/**
 * Which of several merged traces a process or a thread is from.
 * @param {number} id
 */
export function hostOf(id) {
  return Math.floor(id / ID_STRIDE);
}

/** @param {Track} thread */
export function nameOfThread(thread) {
  return thread.id < 0 ? titleOf(thread) : `${titleOf(thread)} ${localId(thread.id)}`;
}

/** @param {Track} track */
export function titleOf(track) {
  if (track.kind === TRACK.cpu) return `${track.name.label} CPU ${track.id % CPU_STRIDE}`.trim();
  if (track.kind === TRACK.others) return "other threads";
  if (track.kind === TRACK.machine) return "Machine";
  const isOfCpu = track.kind === TRACK.counter && track.id >= 0;
  return (track.name.label || "?") + (isOfCpu ? ` ${track.id % CPU_STRIDE}` : "");
}

/**
 * @param {Trace} trace
 * @param {Item} item
 */
export function labelOf(trace, { lane, index }) {
  const key = trace.items.key[index];
  switch (lane.kind) {
    case LANE.runs:
      return nameOfThread(trace.tracks[key - 1]);
    case LANE.lives:
      return fieldOf(detailOf(trace, index), "command") ?? titleOf(lane.track);
    case LANE.samples:
      return framesOf(trace, key)[0].name;
    case LANE.levels:
      return titleOf(lane.track);
    case LANE.spans:
    case LANE.requests:
    case LANE.marks:
      return detailOf(trace, index).label || trace.names[key].label;
    default:
      return trace.names[key].label;
  }
}

/**
 * The thread that had this id at this time.
 * @param {Trace} trace
 * @param {number} tid
 * @param {number} time
 */
export function threadAt(trace, tid, time) {
  const all = trace.tracks.filter((track) => track.kind === TRACK.thread && track.id === tid);
  return all.filter((track) => track.from <= time).at(-1) ?? all.at(0);
}

// Items have one colour in both themes, as 0xRRGGBBAA; what surrounds them comes from the style sheet.
import { LANE, TRACK, detailOf, fieldOf } from "./model.js";

/** @import { Described, Lane, Trace } from "./model.js" */

const SPANS = [0x8fb4f5, 0xc3a4f0, 0xf2a3c8, 0x72cfd6, 0xa9abf7, 0xdfa6e8];
const CALLS = [0xecd596, 0xc3d69b, 0xdfc9a8, 0xa9d3c7, 0xd9d4a0, 0xbcc7de, 0xb5d3e3];
const THREADS = [0x6aa5f0, 0x4fc2b0, 0xb694ee, 0xf0a860, 0xee8fb8, 0x9cc65c, 0x62bfe4, 0xd9bc52];
const RUNNING = 0x53b97fff;
const RUNNABLE = 0xf2b13dff;
const THROTTLED = 0xd9772fff;
const UNANSWERED = 0xb9bfcbff;
const FAILED = 0xf08d86ff;
const SAMPLE = 0xe8894aff;
const MARK = 0x7d8aa5ff;

/** @type {Map<string | undefined, number>} */
const FIXED = new Map([
  ["running", RUNNING],
  ["runnable", RUNNABLE],
  ["blocked", 0x8c96a838],
  ["unknown", 0xe5484d55],
  ["warning", 0xe59a1cff],
  ["error", 0xe5484dff],
]);

const PATH_STATES = new Map([
  ["running", RUNNING],
  ["runnable", RUNNABLE],
  ["timer", 0xc3a4f0ff],
  ["disk", 0xf0a078ff],
  ["network", 0x72cfd6ff],
  ["page_fault", 0xf2a3c8ff],
  ["throttled", THROTTLED],
  ["queued", 0xe3d27aff],
  ["deadlock", FAILED],
  ["lost", FAILED],
]);

/** @type {Map<string, number>} Names take the colours in turn, as the few of a service must differ. */
const requestPlaces = new Map();

/** @param {number} colour */
export function css(colour) {
  return `#${colour.toString(16).padStart(8, "0")}`;
}

/** @param {string} text */
export function hashOf(text) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) {
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  }
  return hash >>> 8;
}

/**
 * @param {number[]} palette
 * @param {number} number
 */
function pick(palette, number) {
  return palette[number % palette.length] * 256 + 255;
}

/**
 * For a segment of a critical path.
 * @param {string} state
 */
export function stateColour(state) {
  return css(PATH_STATES.get(state) ?? 0xaab2c0ff);
}

/**
 * @param {number} kind
 * @param {Described} name
 */
function colourOfName(kind, name) {
  if (kind === LANE.states) return FIXED.get(name.label) ?? MARK;
  if (kind === LANE.throttling) return THROTTLED;
  if (kind === LANE.requests && fieldOf(name, "unanswered")) return UNANSWERED;
  if ((kind === LANE.requests || kind === LANE.calls) && fieldOf(name, "error")) return FAILED;
  if (kind === LANE.requests) {
    if (!requestPlaces.has(name.label)) requestPlaces.set(name.label, requestPlaces.size);
    return pick(SPANS, requestPlaces.get(name.label) ?? 0);
  }
  if (kind === LANE.spans) return pick(SPANS, hashOf(name.label));
  if (kind === LANE.calls) return pick(CALLS, hashOf(name.label));
  return FIXED.get(fieldOf(name, "level")) ?? MARK;
}

/**
 * @param {Trace} trace
 * @param {Lane} lane
 * @param {Uint32Array} colours
 */
function takeChosenColours(trace, lane, colours) {
  for (let index = lane.first; index < lane.end; index++) {
    const name = trace.names[trace.items.key[index]];
    if (lane.track.kind !== TRACK.channel && !name.label.endsWith(":mark")) continue;
    const chosen = Number(fieldOf(detailOf(trace, index), "colour"));
    if (chosen) colours[index] = (chosen % 0x1000000) * 256 + 255;
  }
}

/** @param {Trace} trace */
export function colourItems(trace) {
  const { key } = trace.items;
  const colours = new Uint32Array(key.length);
  /** @type {number[][]} */
  const known = Object.values(LANE).map(() => []);
  for (const lane of trace.lanes) {
    const { kind, first, end } = lane;
    if (kind === LANE.samples) {
      colours.fill(SAMPLE, first, end);
    } else if (kind === LANE.runs) {
      for (let index = first; index < end; index++) colours[index] = pick(THREADS, key[index]);
    } else if (kind <= LANE.marks || kind === LANE.flows || kind >= LANE.requests) {
      for (let index = first; index < end; index++) {
        colours[index] = known[kind][key[index]] ??= colourOfName(kind, trace.names[key[index]]);
      }
    }
    if (kind === LANE.marks || lane.track.kind === TRACK.channel) {
      takeChosenColours(trace, lane, colours);
    }
  }
  return colours;
}

export function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const read = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
  return {
    paper: read("paper"),
    shade: read("shade"),
    line: read("line"),
    ink: read("ink"),
    faint: read("faint"),
    accent: read("accent"),
    path: read("path"),
    loss: read("loss"),
  };
}

/** @typedef {ReturnType<typeof readTheme>} Theme */

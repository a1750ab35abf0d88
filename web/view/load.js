// Unpacks the data that src/output/view/encode.c wrote.
import { LANE, TRACK, parseDescribed } from "./model.js";

/** @import { Items, Lane, Texts, Trace, Track } from "./model.js" */

const SPAN_ROWS_MAX = 24;
const USUAL_REQUEST_ROWS = 10;
const SLOW_SHARE = 0.05;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

class Reader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
    this.at = 0;
  }

  number() {
    let number = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      number += (byte & 127) * scale;
      if (!(byte >= 128)) return number;
    }
  }

  signed() {
    const number = this.number();
    return number % 2 ? -(number + 1) / 2 : number / 2;
  }

  float() {
    this.at += 8;
    return this.view.getFloat64(this.at - 8, true);
  }

  text() {
    const size = this.number();
    return decoder.decode(this.bytes.subarray(this.at, (this.at += size)));
  }

  /**
   * They are decoded only when asked for, as most never are.
   * @returns {Texts}
   */
  texts() {
    const count = this.number();
    const ends = new Uint32Array(count + 1);
    for (let number = 1; number <= count; number++) ends[number] = ends[number - 1] + this.number();
    const all = this.bytes.subarray(this.at, (this.at += ends[count]));
    return {
      count,
      at: (number) => (number ? decoder.decode(all.subarray(ends[number - 1], ends[number])) : ""),
    };
  }

  /** @param {number} count */
  numbers(count) {
    const numbers = new Uint32Array(count);
    for (let index = 0; index < count; index++) numbers[index] = this.number();
    return numbers;
  }
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const inflater = new DecompressionStream("deflate");
  const writer = inflater.writable.getWriter();
  const [inflated] = await Promise.all([
    new Response(inflater.readable).arrayBuffer(),
    writer.write(bytes),
    writer.close(),
  ]);
  return new Uint8Array(inflated);
}

/** @param {Texts} texts */
function allOf(texts) {
  return Array.from({ length: texts.count + 1 }, (_, number) => texts.at(number));
}

/**
 * @param {Reader} reader
 * @param {Trace["names"]} names
 */
function readTracks(reader, names) {
  /** @type {Lane[]} */
  const lanes = [];
  const kinds = Object.keys(LANE).length;
  let first = 0;
  const tracks = Array.from({ length: reader.number() }, (_, index) => {
    /** @type {Track} */
    const track = {
      number: index + 1,
      kind: reader.number(),
      pid: reader.signed(),
      id: reader.signed(),
      name: names[reader.number()],
      ended: reader.signed() || Infinity,
      lanes: [],
      from: Infinity,
    };
    for (let kind = 0; kind < kinds; kind++) {
      const end = first + reader.number();
      if (end > first) lanes.push((track.lanes[kind] = { kind, track, first, end, rows: 1 }));
      first = end;
    }
    return track;
  });
  return { tracks, lanes };
}

/** @param {Track[]} tracks */
function endCounters(tracks) {
  /** @type {Map<number, number>} */
  const processEnds = new Map();
  for (const { kind, pid, ended } of tracks) {
    if (kind === TRACK.thread) processEnds.set(pid, Math.max(processEnds.get(pid) ?? 0, ended));
  }
  for (const track of tracks) {
    if (track.kind === TRACK.counter) track.ended = processEnds.get(track.pid) ?? Infinity;
  }
}

/**
 * @param {Reader} reader
 * @param {Items} items
 * @param {Lane} lane
 */
function readTimes(reader, { start, end, reach }, lane) {
  let latest = -Infinity;
  for (let index = lane.first, time = 0; index < lane.end; index++) {
    start[index] = time += reader.signed();
    end[index] = time + reader.number();
    reach[index] = latest = Math.max(latest, end[index]);
  }
  lane.track.from = Math.min(lane.track.from, start[lane.first]);
}

/**
 * @param {Reader} reader
 * @param {Items} items
 * @param {Lane} lane
 */
function readAmounts(reader, { start, end, count, amount, most, least }, lane) {
  for (let index = lane.first; index < lane.end; index++) {
    const isSummary = (count[index] = reader.number()) > 1;
    if (lane.kind === LANE.levels) {
      amount[index] = reader.float();
      most[index] = isSummary ? reader.float() : amount[index];
      least[index] = isSummary ? reader.float() : amount[index];
    } else {
      amount[index] = isSummary ? reader.number() : end[index] - start[index];
      most[index] = isSummary ? reader.number() : amount[index];
      if (lane.kind === LANE.requests) least[index] = reader.number();
    }
  }
}

/**
 * Each span takes the first row that is free, which puts it under the one that holds it.
 * @param {Items} items
 * @param {Lane} lane
 */
function nestSpans({ start, end, row }, lane) {
  /** @type {number[]} */
  const freeFrom = [];
  for (let index = lane.first; index < lane.end; index++) {
    let free = 0;
    while (free < SPAN_ROWS_MAX - 1 && freeFrom[free] > start[index]) free++;
    freeFrom[free] = Math.max(freeFrom[free] ?? -Infinity, end[index]);
    row[index] = free;
  }
  lane.rows = freeFrom.length;
}

/**
 * A busy server has more requests at once than there is room for rows. The usual ones then share the
 * last of theirs, and the slowest get further rows, so that those are not painted over.
 * @param {Items} items
 * @param {Lane} lane
 */
function stackRequests({ start, end, most, count, row }, lane) {
  const durations = most.slice(lane.first, lane.end).sort();
  const slow = durations[Math.floor((durations.length - 1) * (1 - SLOW_SHARE))];
  const shared = USUAL_REQUEST_ROWS - 1;
  /** @type {number[]} */
  const freeFrom = [];
  for (let index = lane.first; index < lane.end; index++) {
    const isSlow = most[index] > slow && count[index] === 1;
    const last = isSlow ? SPAN_ROWS_MAX - 1 : shared;
    let free = 0;
    while (free < last && (free === shared || freeFrom[free] > start[index])) free++;
    freeFrom[free] = Math.max(freeFrom[free] ?? -Infinity, end[index]);
    row[index] = free;
  }
  lane.rows = freeFrom.length;
}

/**
 * @param {Reader} reader
 * @param {Lane[]} lanes
 * @returns {Items}
 */
function readItems(reader, lanes) {
  const total = lanes.at(-1)?.end ?? 0;
  const floats = () => new Float64Array(total);
  const items = {
    key: reader.numbers(total),
    detail: reader.numbers(total),
    stack: reader.numbers(total),
    start: floats(),
    end: floats(),
    reach: floats(),
    count: floats(),
    amount: floats(),
    most: floats(),
    least: floats(),
    row: new Uint8Array(total),
  };
  for (const lane of lanes) readTimes(reader, items, lane);
  for (const lane of lanes) readAmounts(reader, items, lane);
  for (const lane of lanes) if (lane.kind === LANE.spans) nestSpans(items, lane);
  for (const lane of lanes) if (lane.kind === LANE.requests) stackRequests(items, lane);
  return items;
}

/**
 * @param {string} base64
 * @returns {Promise<Trace>}
 */
export async function loadTrace(base64) {
  const reader = new Reader(await inflate(base64));
  const facts = JSON.parse(reader.text());
  const names = allOf(reader.texts()).map(parseDescribed);
  const details = reader.texts();
  const frames = allOf(reader.texts()).map((text) => {
    const [name, place, kind] = text.split("\t");
    return { name, place, isKernel: kind === "kernel", isThread: kind === "thread" };
  });
  const nodeCount = reader.number();
  const callers = reader.numbers(nodeCount);
  const nodeFrames = reader.numbers(nodeCount);
  const { tracks, lanes } = readTracks(reader, names);
  endCounters(tracks);
  const items = readItems(reader, lanes);
  return { facts, names, details, frames, callers, nodeFrames, tracks, lanes, items };
}

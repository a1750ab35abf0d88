// Where each track and lane lies, from the top of the timeline.
import { LANE, TRACK, localId } from "./model.js";

/** @import { Lane, Trace, Track } from "./model.js" */

/**
 * @typedef {object} Group
 * @property {string} title
 * @property {string} note
 * @property {Track[]} tracks
 * @property {boolean} isOpen
 * @property {Lane[]} lives Of its process, and of others that had the same id.
 */

/** @typedef {{ lane: Lane, top: number, rowHeight: number }} Band */

/**
 * @typedef {object} Row A track, or without one the heading of its group.
 * @property {Group} group
 * @property {?Track} track
 * @property {number} top
 * @property {number} height
 * @property {Band[]} bands
 */

const HEADING_HEIGHT = 22;
const PADDING = 2;
const OPEN_CPUS_MAX = 16;
const OPEN_GROUPS_MAX = 200;

/** The lanes that are drawn, from the top, with the height of a row of each. */
const BANDS = [
  [LANE.runs, 17],
  [LANE.states, 8],
  [LANE.throttling, 13],
  [LANE.requests, 14],
  [LANE.spans, 15],
  [LANE.calls, 14],
  [LANE.samples, 5],
  [LANE.marks, 11],
  [LANE.flows, 11],
  [LANE.levels, 26],
];

/**
 * @param {Track} left
 * @param {Track} right
 */
function compareTracks(left, right) {
  const [isLeft, isRight] = [left, right].map((track) => track.kind === TRACK.requests);
  // Requests come first in their process, and "served" before "made".
  if (isLeft || isRight)
    return +isRight - +isLeft || right.name.label.localeCompare(left.name.label);
  const byName = left.kind === TRACK.counter ? left.name.label.localeCompare(right.name.label) : 0;
  return left.kind - right.kind || byName || left.id - right.id;
}

/**
 * @param {string} title
 * @param {string} note
 * @param {Track[]} tracks
 * @returns {Group}
 */
function makeGroup(title, note, tracks, isOpen = true) {
  const lives = tracks.flatMap((track) => track.lanes[LANE.lives] ?? []);
  return { title, note, tracks: tracks.sort(compareTracks), isOpen, lives };
}

/** @param {Track} track */
function isRecorders(track) {
  return track.kind === TRACK.counter && /(^|:)process\./.test(track.name.label);
}

/** @param {Trace} trace */
export function groupTracks(trace) {
  const drawn = trace.tracks.filter((track) => BANDS.some(([kind]) => track.lanes[kind]));
  /** @type {Map<number, Track[]>} */
  const processes = new Map([[-1, []]]);
  for (const track of drawn) {
    if (!processes.has(track.pid)) processes.set(track.pid, []);
    processes.get(track.pid)?.push(track);
  }
  const machine = processes.get(-1) ?? [];
  const cpus = machine.filter((track) => track.kind === TRACK.cpu);
  processes.delete(-1);
  const groups = [makeGroup("CPUs", "traced threads", cpus, cpus.length <= OPEN_CPUS_MAX)];
  groups.push(
    makeGroup(
      "Short-lived",
      "",
      machine.filter((track) => track.kind === TRACK.others),
    ),
  );
  // The recorder's counters come last, or they would push the next process out of sight.
  const counterGroups = [
    makeGroup(
      "Machine",
      "",
      machine.filter((track) => ![TRACK.cpu, TRACK.others].includes(track.kind)),
    ),
  ];
  for (const [pid, tracks] of processes) {
    const threads = tracks.filter((track) => track.kind === TRACK.thread);
    const name =
      (threads.find((track) => track.id === pid) ?? threads.at(0))?.name.label || "process";
    const isOpen = groups.length <= OPEN_GROUPS_MAX;
    const note = `pid ${localId(pid)}`;
    groups.push(
      makeGroup(
        name,
        note,
        tracks.filter((track) => !isRecorders(track)),
        isOpen,
      ),
    );
    counterGroups.push(makeGroup(`Counters of ${name}`, note, tracks.filter(isRecorders), isOpen));
  }
  return [...groups, ...counterGroups].filter((group) => group.tracks.length);
}

/**
 * @param {Group} group
 * @param {Track} track
 * @param {number} top
 * @returns {Row}
 */
function layOutTrack(group, track, top) {
  const bands = [];
  let bottom = top + PADDING;
  for (const [kind, rowHeight] of BANDS) {
    const lane = track.lanes[kind];
    if (!lane) continue;
    bands.push({ lane, top: bottom, rowHeight });
    bottom += lane.rows * rowHeight;
  }
  return { group, track, top, height: Math.max(bottom + PADDING - top, 20), bands };
}

export class Layout {
  /**
   * @param {Group[]} groups
   * @param {?Group} gathered Comes first, and takes its tracks out of their own groups.
   */
  constructor(groups, gathered = null) {
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Map<Track | undefined, Row>} */
    this.rowOf = new Map();
    this.height = 0;
    const taken = new Set(gathered?.tracks);
    for (const group of gathered ? [gathered, ...groups] : groups) {
      const tracks = group.tracks.filter((track) => group === gathered || !taken.has(track));
      if (!tracks.length) continue;
      this.add({ group, track: null, top: this.height, height: HEADING_HEIGHT, bands: [] });
      for (const track of group.isOpen ? tracks : []) {
        this.add(layOutTrack(group, track, this.height));
      }
    }
  }

  /** @param {Row} row */
  add(row) {
    this.rows.push(row);
    if (row.track) this.rowOf.set(row.track, row);
    this.height += row.height;
  }

  /**
   * @param {number} top
   * @param {number} bottom
   */
  rowsBetween(top, bottom) {
    return this.rows.filter((row) => row.top + row.height > top && row.top <= bottom);
  }

  /**
   * From the top of the first to the bottom of the last; Infinity if one is not laid out.
   * @param {Track[]} tracks
   */
  reachOf(tracks) {
    const rows = tracks.flatMap((track) => this.rowOf.get(track) ?? []);
    if (rows.length < tracks.length) return Infinity;
    return (
      Math.max(...rows.map((row) => row.top + row.height)) - Math.min(...rows.map((row) => row.top))
    );
  }

  /**
   * The middle of a lane's row, or of the track's first; nothing while its group is closed.
   * @param {Track | undefined} track
   */
  middleOf(track, kind = LANE.states, depth = 0) {
    const bands = this.rowOf.get(track)?.bands;
    const band = bands?.find(({ lane }) => lane.kind === kind) ?? bands?.[0];
    return band && band.top + (depth + 0.5) * band.rowHeight;
  }
}

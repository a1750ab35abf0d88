// Finds the items and the tracks that have all the words of a query in what Details shows of them.
//
// There are many items and few texts, so each text is searched once. That gives it a mask, with a
// bit for each word that it has. An item's mask is the union of those of its texts.
import {
  HIDDEN_LANES,
  LANE,
  TRACK,
  fieldOf,
  indexesIn,
  localId,
  nameOfThread,
  titleOf,
} from "./model.js";
import { waitIn, wakeOf } from "./relations.js";

/** @import { Described, Item, Lane, Trace, Track } from "./model.js" */
/** @import { State } from "./state.js" */

/**
 * @typedef {object} Findings
 * @property {Item[]} items By their starts.
 * @property {Track[]} tracks
 * @property {boolean} mayLack Matches may be among the fields that summaries no longer have.
 */

const WORDS_MAX = 30;
/** A counter's values have no text. */
const UNSEARCHED = [...HIDDEN_LANES, LANE.levels];

/**
 * Case matters only in a word that has a capital. A field matches as `name=value`.
 * @param {string} query Words, or phrases in quotes.
 */
function patternsOf(query) {
  return [...query.matchAll(/"([^"]+)"|\S+/g)].slice(0, WORDS_MAX).map(([all, phrase]) => {
    const word = phrase ?? all;
    const literal = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("=", '[=\t]"?');
    return new RegExp(literal, word === word.toLowerCase() ? "i" : "");
  });
}

/** @param {Described} name */
function textOfName(name) {
  const place = fieldOf(name, "line") ? `${fieldOf(name, "file")}:${fieldOf(name, "line")}` : "";
  return [name.label, ...name.fields.map((field) => field.join("\t")), place].join("\n");
}

/** @param {Track} track */
function textOfTrack(track) {
  if (track.kind !== TRACK.thread) return titleOf(track);
  return `${nameOfThread(track)}\n${titleOf(track)} ${localId(track.pid)}/${localId(track.id)}`;
}

class Masks {
  /**
   * @param {State} state
   * @param {RegExp[]} patterns
   */
  constructor({ trace, pathOf }, patterns) {
    /** @param {string} text */
    const maskOf = (text) =>
      patterns.reduce((mask, pattern, bit) => mask | (+pattern.test(text) << bit), 0);
    this.trace = trace;
    this.all = 2 ** patterns.length - 1;
    this.names = trace.names.map((name) => maskOf(textOfName(name)));
    this.tracks = [0, ...trace.tracks.map((track) => maskOf(textOfTrack(track)))];
    this.details = new Uint32Array(trace.details.count + 1).map((_, number) =>
      maskOf(trace.details.at(number)),
    );
    this.paths = new Map(
      [...pathOf].map(([index, { shares }]) => [index, maskOf(shares.at(0)?.sentence ?? "")]),
    );
    const frames = trace.frames.map(({ name, place, isThread }) =>
      isThread ? 0 : maskOf(`${name} ${place ?? ""}`),
    );
    this.stacks = new Uint32Array(trace.callers.length);
    for (let node = 1; node < this.stacks.length; node++) {
      this.stacks[node] = this.stacks[trace.callers[node]] | frames[trace.nodeFrames[node]];
    }
  }

  /**
   * Of what a summary has too.
   * @param {Lane} lane
   */
  byKey({ kind }) {
    return kind === LANE.samples ? this.stacks : kind === LANE.runs ? this.tracks : this.names;
  }

  /**
   * Of what only a single item has.
   * @param {Lane} lane
   * @param {number} index
   */
  own(lane, index) {
    const { trace, details, stacks } = this;
    const { key, detail, stack } = trace.items;
    const [wait, wake] = [waitIn(trace, lane, index), wakeOf(trace, lane, index)];
    return (
      details[detail[index]] |
      stacks[stack[index] || (wait < 0 ? 0 : key[wait])] |
      (wait < 0 ? 0 : details[detail[wait]]) |
      (wake < 0 ? 0 : details[detail[wake]]) |
      (this.paths.get(index) ?? 0)
    );
  }
}

/**
 * An item counts if it touches the chosen range, and a summary if it starts there. The name of its
 * track may supply some of the words, but not all.
 * @param {State} state
 * @returns {Findings}
 */
export function find(state) {
  const { trace, range } = state;
  const { key, start, end, count } = trace.items;
  const patterns = patternsOf(state.query);
  if (!patterns.length) return { items: [], tracks: [], mayLack: false };
  const masks = new Masks(state, patterns);
  const { from, to } = range ?? { from: -Infinity, to: Infinity };
  /** @type {Item[]} */
  const items = [];
  let [passedSummaries, neededFields] = [false, false];
  for (const lane of trace.lanes.filter(({ kind }) => !UNSEARCHED.includes(kind))) {
    const [keys, ofTrack] = [masks.byKey(lane), masks.tracks[lane.track.number]];
    const isMatch = (/** @type {number} */ mask) => mask !== 0 && (mask | ofTrack) === masks.all;
    const [first, last] = indexesIn(trace.items, lane, { from, to });
    for (let index = first; index < last; index++) {
      if ((count[index] > 1 ? start : end)[index] < from || start[index] >= to) continue;
      if (isMatch(keys[key[index]])) {
        items.push({ lane, index });
      } else if (count[index] > 1) {
        passedSummaries = true;
      } else if (isMatch(keys[key[index]] | masks.own(lane, index))) {
        items.push({ lane, index });
        neededFields = true;
      }
    }
  }
  return {
    items: items.sort((left, right) => start[left.index] - start[right.index]),
    tracks: state.groups
      .flatMap((group) => group.tracks)
      .filter(({ number }) => masks.tracks[number] === masks.all),
    mayLack: passedSummaries && (neededFields || !items.length),
  };
}

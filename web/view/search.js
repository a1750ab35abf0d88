// Finds items by their names, fields and stacks, and tracks by their names.
import { byId } from "./dom.js";
import { formatCount } from "./format.js";
import { LANE, localId, titleOf } from "./model.js";

/** @import { Item, Trace, Track } from "./model.js" */
/** @import { State } from "./state.js" */

const TYPING_PAUSE = 120;
const SEARCHED = [LANE.calls, LANE.spans, LANE.requests, LANE.throttling, LANE.marks, LANE.samples, LANE.flows];

/**
 * Case matters only if the query has a capital. A field matches as `name=value`.
 * @param {string} query
 * @returns {(text: string) => boolean}
 */
function matcher(query) {
  const literal = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("=", '[=\t]"?');
  const pattern = new RegExp(literal, query === query.toLowerCase() ? "i" : "");
  return (text) => pattern.test(text);
}

/**
 * @param {Trace} trace
 * @param {(text: string) => boolean} matches
 */
function findItems(trace, matches) {
  const { key, detail, stack, start } = trace.items;
  const names = trace.names.map(
    ({ label, fields }) =>
      matches(label) || fields.some(([key, value]) => (key === "error" && matches(value)) || (key === "unanswered" && matches(key))),
  );
  const details = new Uint8Array(trace.details.count + 1).map(
    (_, number) => +matches(trace.details.at(number)),
  );
  const frames = trace.frames.map((frame) => !frame.isThread && matches(frame.name));
  const stacks = new Uint8Array(trace.callers.length);
  for (let node = 1; node < stacks.length; node++) {
    stacks[node] = stacks[trace.callers[node]] || +frames[trace.nodeFrames[node]];
  }
  /** @type {Item[]} */
  const found = [];
  for (const lane of trace.lanes.filter(({ kind }) => SEARCHED.includes(kind))) {
    const keys = lane.kind === LANE.samples ? stacks : names;
    for (let index = lane.first; index < lane.end; index++) {
      if (keys[key[index]] || details[detail[index]] || stacks[stack[index]])
        found.push({ lane, index });
    }
  }
  return found.sort((left, right) => start[left.index] - start[right.index]);
}

/**
 * @param {State} state
 * @param {Item} item
 */
export function goToItem(state, item) {
  const { start, end } = state.trace.items;
  const period = { from: start[item.index], to: end[item.index] };
  const width = state.view.to - state.view.from;
  if (period.to > period.from) state.frame(period, 2);
  else state.show({ from: period.from - width / 2, to: period.from + width / 2 });
  state.selectItem(item);
  state.reveal([item.lane.track]);
}

/** @param {State} state */
export function listenToSearch(state) {
  const box = /** @type {HTMLInputElement} */ (byId("search"));
  /** @type {(Item | Track)[]} */
  let found = [];
  let [searched, place, timer] = ["", -1, 0];

  function search() {
    if (box.value === searched) return;
    searched = box.value;
    const matches = matcher(searched);
    const items = searched ? findItems(state.trace, matches) : [];
    const tracks = state.groups.flatMap((group) => group.tracks);
    const isNamed = (/** @type {Track} */ track) =>
      matches(titleOf(track)) || localId(track.id) === searched;
    found = searched ? [...items, ...tracks.filter(isNamed)] : [];
    place = -1;
    state.matches = items.length ? new Uint8Array(state.colours.length) : null;
    for (const { index } of items) if (state.matches) state.matches[index] = 1;
    byId("found").textContent = searched ? `${formatCount(found.length)} found` : "";
    state.announce();
  }

  /** @param {number} step */
  function advance(step) {
    search();
    if (!found.length) return;
    place = (Math.max(place, step < 0 ? 0 : -1) + step + found.length) % found.length;
    const next = found[place];
    if ("lane" in next) goToItem(state, next);
    else state.reveal([next]);
    byId("found").textContent = `${formatCount(place + 1)} of ${formatCount(found.length)}`;
  }

  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_PAUSE);
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter") advance(event.shiftKey ? -1 : 1);
    if (event.key !== "Escape") return;
    box.value = "";
    box.blur();
    search();
  });
}

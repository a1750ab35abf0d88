// Keeps the view in the address, after the "#", so that a reload or a second reader gets the same.
// Anyone can write an address: its numbers are checked, and its texts are only ever text.
import { HIDDEN_LANES } from "./model.js";

/** @import { Period } from "./model.js" */
/** @import { State } from "./state.js" */

/** Browsers refuse to change the address for every frame of a drag. */
const WRITING_PAUSE = 150;

/** @param {?Period} period */
function writePeriod(period) {
  return period && `${Math.round(period.from)}_${Math.round(period.to)}`;
}

/**
 * @param {?string} text
 * @param {Period} whole
 * @returns {?Period}
 */
function readPeriod(text, whole) {
  const [from, to] = (text ?? "").split("_").map(Number);
  const period = { from: Math.max(from, whole.from), to: Math.min(to, whole.to) };
  return period.from < period.to ? period : null;
}

/** @param {State} state */
function addressOf(state) {
  const { view, whole, path, tab } = state;
  const parts = {
    view: view.to - view.from < whole.to - whole.from ? writePeriod(view) : null,
    range: writePeriod(state.range),
    thread: state.thread?.number,
    item: state.item?.index,
    path: path && state.trace.facts.paths.indexOf(path),
    tab: tab === state.firstTab ? null : tab,
    within: state.within.get(tab),
    sort: state.sorts.get(state.tableName()),
    search: state.query || null,
  };
  const given = Object.entries(parts).filter(([, value]) => (value ?? null) !== null);
  return String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
}

/** @param {State} state */
function restore(state) {
  const parts = new URLSearchParams(location.hash.slice(1));
  const { tracks, lanes, facts } = state.trace;
  const [thread, index, path] = ["thread", "item", "path"].map((name) =>
    parseInt(parts.get(name) ?? ""),
  );
  const lane = lanes.find(
    ({ kind, first, end }) => first <= index && index < end && !HIDDEN_LANES.includes(kind),
  );
  const tab = state.tabs.find((name) => name === parts.get("tab")) ?? state.firstTab;
  state.selectThread(tracks[thread - 1] ?? null);
  state.selectRange(readPeriod(parts.get("range"), state.whole));
  state.selectPath(facts.paths[path] ?? null);
  state.selectItem(lane ? { lane, index } : null);
  if (!state.path) state.reveal(lane ? [lane.track] : state.thread ? [state.thread] : []);
  state.show(readPeriod(parts.get("view"), state.whole) ?? state.whole);
  state.showTab(tab);
  state.enter(parts.get("within"));
  state.sortBy(parts.get("sort"));
  state.searchFor(parts.get("search") ?? "");
}

/** @param {State} state */
export function followAddress(state) {
  let timer = 0;
  function write() {
    const address = addressOf(state);
    if (address !== location.hash.slice(1)) history.replaceState(null, "", `#${address}`);
  }
  state.on("picture", () => {
    clearTimeout(timer);
    timer = setTimeout(write, WRITING_PAUSE);
  });
  addEventListener("hashchange", () => restore(state));
  if (location.hash) restore(state);
}

// The table of the system calls that began in the chosen range.
import { make } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";
import { begunInRange, makeInstances } from "./instances.js";
import { LANE, detailOf, fieldOf, nameOfThread } from "./model.js";
import { countColumn, makeTable, textColumn, timeColumn } from "./table.js";

/** @import { Item } from "./model.js" */
/** @import { State } from "./state.js" */
/** @import { Column } from "./table.js" */
/** @typedef {{ count: number, time: number, longest: number }} Tally */
/** @typedef {Tally & { name: string, timed: number, failed: number, errors: string[] }} CallRow */

/** @param {State} state */
function lanesOf({ trace, thread }) {
  return trace.lanes.filter(
    ({ kind, track }) => kind === LANE.calls && track === (thread ?? track),
  );
}

/**
 * @param {State} state
 * @returns {Tally[]} By key, which stands for a call and how it ended.
 */
function tallyByKey(state) {
  const { key, count, amount, most } = state.trace.items;
  /** @type {Tally[]} */
  const tallies = [];
  for (const lane of lanesOf(state)) {
    const [first, last] = begunInRange(state, lane);
    for (let index = first; index < last; index++) {
      const tally = (tallies[key[index]] ??= { count: 0, time: 0, longest: 0 });
      tally.count += count[index];
      tally.time += amount[index];
      tally.longest = Math.max(tally.longest, most[index]);
    }
  }
  return tallies;
}

/** @param {State} state */
function rowsOf(state) {
  /** @type {Map<string, CallRow>} */
  const rows = new Map();
  tallyByKey(state).forEach(({ count, time, longest }, key) => {
    const name = state.trace.names[key];
    if (fieldOf(name, "uncounted")) return;
    const sums = { count: 0, timed: 0, failed: 0, time: 0, longest: 0 };
    const row = rows.get(name.label) ?? { name: name.label, ...sums, errors: [] };
    rows.set(name.label, row);
    row.count += count;
    if (fieldOf(name, "untimed")) return;
    row.timed += count;
    row.time += time;
    row.longest = Math.max(row.longest, longest);
    if (!fieldOf(name, "error")) return;
    row.failed += count;
    row.errors.push(`${formatCount(count)} ${fieldOf(name, "error")}`);
  });
  return [...rows.values()];
}

/**
 * @param {CallRow[]} rows
 * @returns {Column<CallRow>[]}
 */
function columnsFor(rows) {
  const most = Math.max(...rows.map((row) => row.time), 1);
  /** @param {CallRow} row */
  function showTime({ time, timed }) {
    const bar = make("i", "bar");
    bar.style.width = `${(100 * time) / most}%`;
    return make("span", "measured", timed ? formatDuration(time) : "–", make("span", "", bar));
  }
  return [
    textColumn("Call", (row) => row.name),
    countColumn("Count", (row) => row.count),
    { title: "Time", value: (row) => (row.timed ? row.time : NaN), show: showTime },
    timeColumn("Mean", (row) => row.time / row.timed),
    timeColumn("Longest", (row) => (row.timed ? row.longest : NaN)),
    { title: "Errors", value: (row) => row.failed, show: (row) => row.errors.join(", ") },
  ];
}

/**
 * @param {State} state
 * @param {string} call
 * @param {AbortSignal} signal
 */
function makeCallList(state, call, signal) {
  const { trace } = state;
  const { key } = trace.items;
  const isWanted = trace.names.map((name) => name.label === call && !fieldOf(name, "uncounted"));
  /** @type {Item[]} */
  const items = [];
  for (const lane of lanesOf(state)) {
    const [first, last] = begunInRange(state, lane);
    for (let index = first; index < last; index++) {
      if (isWanted[key[index]]) items.push({ lane, index });
    }
  }
  /** @type {Column<Item>[]} */
  const columns = [
    textColumn("Thread", ({ lane }) => nameOfThread(lane.track)),
    {
      title: "Error",
      value: ({ index }) => fieldOf(trace.names[key[index]], "error") ?? NaN,
      show: ({ index }) => fieldOf(trace.names[key[index]], "error") ?? "",
      isText: true,
    },
    textColumn("Fields", ({ index }) =>
      detailOf(trace, index)
        .fields.map((field) => field.join("="))
        .join(" "),
    ),
  ];
  return makeInstances(state, call, items, columns, signal);
}

/**
 * @param {State} state
 * @param {AbortSignal} signal
 */
export function makeCallTable(state, signal) {
  const call = state.within.get("calls");
  if (call) return makeCallList(state, call, signal);
  const rows = rowsOf(state);
  if (!rows.length) return make("p", "empty", "No system call began here.");
  return makeTable(state, columnsFor(rows), rows, "-Time", (row) => state.enter(row.name)).element;
}

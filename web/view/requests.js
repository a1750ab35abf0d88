// The table of the requests that began in the chosen range.
import { make } from "./dom.js";
import { begunInRange, makeInstances } from "./instances.js";
import { LANE, TRACK, detailOf, fieldOf } from "./model.js";
import { makePathBar } from "./slowest.js";
import { countColumn, makeTable, textColumn, timeColumn } from "./table.js";

/** @import { Item, Trace } from "./model.js" */
/** @import { State } from "./state.js" */
/** @import { Column } from "./table.js" */

/**
 * @typedef {object} RequestRow Those of one name and role in the processes of one name.
 * @property {string[]} cells Its name, role and process.
 * @property {number} count
 * @property {number} errors
 * @property {number} unanswered
 * @property {number} time
 * @property {number} queued
 * @property {number} longest
 * @property {number[]} durations Of those that are in no summary, in order.
 * @property {Item[]} items
 */

/** @param {Trace} trace */
function processNames({ tracks }) {
  /** @type {Map<number, string>} */
  const names = new Map();
  for (const { kind, pid, id, name } of tracks) {
    if (kind === TRACK.thread && (id === pid || !names.has(pid))) names.set(pid, name.label);
  }
  return names;
}

/**
 * @param {Trace} trace
 * @param {RequestRow} row
 * @param {Item} item
 */
function addToRow({ names, items: { key, count, amount, most, least } }, row, item) {
  const { index } = item;
  row.items.push(item);
  if (fieldOf(names[key[index]], "unanswered")) {
    row.unanswered += count[index];
    return;
  }
  row.count += count[index];
  row.errors += fieldOf(names[key[index]], "error") ? count[index] : 0;
  row.time += amount[index];
  row.queued += least[index];
  row.longest = Math.max(row.longest, most[index]);
  if (count[index] === 1) row.durations.push(amount[index]);
}

/** @param {State} state */
function rowsOf(state) {
  const { trace, thread } = state;
  const { key } = trace.items;
  const processes = processNames(trace);
  /** @type {Map<string, RequestRow>} */
  const rows = new Map();
  for (const lane of trace.lanes) {
    if (lane.kind !== LANE.requests || (thread && lane.track.pid !== thread.pid)) continue;
    /** @type {RequestRow[]} */
    const byKey = [];
    const [first, last] = begunInRange(state, lane);
    for (let index = first; index < last; index++) {
      if (!byKey[key[index]]) {
        const name = trace.names[key[index]];
        const cells = [
          name.label,
          fieldOf(name, "request") ?? "",
          processes.get(lane.track.pid) ?? "",
        ];
        const sums = { count: 0, errors: 0, unanswered: 0, time: 0, queued: 0, longest: 0 };
        byKey[key[index]] = rows.get(cells.join("\n")) ?? {
          cells,
          ...sums,
          durations: [],
          items: [],
        };
        rows.set(cells.join("\n"), byKey[key[index]]);
      }
      addToRow(trace, byKey[key[index]], { lane, index });
    }
  }
  for (const row of rows.values()) row.durations.sort((left, right) => left - right);
  return rows;
}

/**
 * A summary has no single durations, so a row with one has no percentiles.
 * @param {RequestRow} row
 * @param {number} percent
 */
function percentile({ count, durations }, percent) {
  return count && durations.length === count
    ? durations[Math.ceil((count * percent) / 100) - 1]
    : NaN;
}

/** @type {Column<RequestRow>[]} */
const COLUMNS = [
  textColumn("Request", (row) => row.cells[0]),
  textColumn("Role", (row) => row.cells[1]),
  textColumn("Process", (row) => row.cells[2]),
  countColumn("Count", (row) => row.count),
  countColumn("Errors", (row) => row.errors),
  countColumn("Unanswered", (row) => row.unanswered),
  timeColumn("Time", (row) => (row.count ? row.time : NaN)),
  timeColumn("p50", (row) => percentile(row, 50)),
  timeColumn("p99", (row) => percentile(row, 99)),
  timeColumn("Longest", (row) => (row.count ? row.longest : NaN)),
  timeColumn("Mean", (row) => row.time / row.count),
  timeColumn("Mean queued", (row) => row.queued / row.count),
];

/**
 * @param {State} state
 * @returns {Column<Item>[]}
 */
function instanceColumns({ trace, pathOf }) {
  /** @param {Item} item */
  function statusOf({ index }) {
    const name = trace.names[trace.items.key[index]];
    if (fieldOf(name, "unanswered")) return "unanswered";
    const status = fieldOf(detailOf(trace, index), "status")?.replace(/^"(.*)"$/, "$1");
    return status ?? fieldOf(name, "error") ?? "";
  }
  /** @param {Item} item */
  function showPath({ index }) {
    const path = pathOf.get(index);
    return path ? make("span", "", makePathBar(path), path.shares.at(0)?.sentence ?? "") : "–";
  }
  return [
    textColumn("Status", statusOf),
    {
      title: "Critical path",
      value: ({ index }) => pathOf.get(index)?.shares.at(0)?.sentence ?? NaN,
      show: showPath,
      isText: true,
    },
  ];
}

/**
 * @param {State} state
 * @param {AbortSignal} signal
 */
export function makeRequestTable(state, signal) {
  const byCells = rowsOf(state);
  const within = state.within.get("requests");
  if (within) {
    const items = byCells.get(within)?.items ?? [];
    return makeInstances(
      state,
      within.replaceAll("\n", " · "),
      items,
      instanceColumns(state),
      signal,
    );
  }
  const rows = [...byCells.values()];
  if (!rows.length) return make("p", "empty", "No request began here.");
  const { element } = makeTable(state, COLUMNS, rows, "-Time", (row) =>
    state.enter(row.cells.join("\n")),
  );
  if (rows.some((row) => row.durations.length < row.count))
    element.append(make("p", "caption", "weft report --json has every percentile."));
  return element;
}

// The table of the requests that began in the chosen range.
import { make, makeButton } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";
import { LANE, TRACK, fieldOf, firstAtLeast } from "./model.js";
import { goToItem } from "./search.js";

/** @import { Item, Trace } from "./model.js" */
/** @import { State } from "./state.js" */

/**
 * @typedef {object} RequestRow Those of one name and role in the processes of one name.
 * @property {string[]} cells Its name, role and process.
 * @property {number} count
 * @property {number} errors
 * @property {number} unanswered
 * @property {number} time
 * @property {number} queued
 * @property {number[]} durations Of those that are in no summary.
 * @property {?Item} slowest
 */

const ROWS_MAX = 500;

/** @param {Trace} trace */
function processNames({ tracks }) {
  /** @type {Map<number, string>} */
  const names = new Map();
  for (const { kind, pid, id, name } of tracks) {
    if (kind === TRACK.thread && (id === pid || !names.has(pid))) names.set(pid, name.label);
  }
  return names;
}

/** @param {State} state */
function rowsOf({ trace, range, thread }) {
  const { start, key, count, amount, most, least } = trace.items;
  const processes = processNames(trace);
  /** @type {Map<string, RequestRow>} */
  const rows = new Map();
  for (const lane of trace.lanes) {
    if (lane.kind !== LANE.requests || (thread && lane.track.pid !== thread.pid)) continue;
    /** @type {RequestRow[]} */
    const byKey = [];
    const last = firstAtLeast(start, lane, range?.to ?? Infinity);
    for (let index = firstAtLeast(start, lane, range?.from ?? -Infinity); index < last; index++) {
      const name = trace.names[key[index]];
      if (!byKey[key[index]]) {
        const cells = [name.label, fieldOf(name, "request") ?? "", processes.get(lane.track.pid) ?? ""];
        const sums = { count: 0, errors: 0, unanswered: 0, time: 0, queued: 0 };
        byKey[key[index]] = rows.get(cells.join("\n")) ?? { cells, ...sums, durations: [], slowest: null };
        rows.set(cells.join("\n"), byKey[key[index]]);
      }
      const row = byKey[key[index]];
      if (fieldOf(name, "unanswered")) {
        row.unanswered += count[index];
        continue;
      }
      row.count += count[index];
      row.errors += fieldOf(name, "error") ? count[index] : 0;
      row.time += amount[index];
      row.queued += least[index];
      if (count[index] === 1) row.durations.push(amount[index]);
      if (!row.slowest || most[index] > most[row.slowest.index]) row.slowest = { lane, index };
    }
  }
  return [...rows.values()].sort(
    (left, right) => right.cells[1].localeCompare(left.cells[1]) || right.time - left.time,
  );
}

/**
 * A summary has no single durations, so a row with one has no percentiles.
 * @param {State} state
 * @param {RequestRow} row
 */
function makeLine(state, { cells, count, errors, unanswered, time, queued, durations, slowest }) {
  const sorted = new Float64Array(durations).sort();
  const percentiles = [50, 99].map((percent) =>
    count && sorted.length === count ? formatDuration(sorted[Math.ceil((count * percent) / 100) - 1]) : "–",
  );
  const means = [time, queued].map((sum) => (count ? formatDuration(sum / count) : "–"));
  const longest = slowest
    ? makeButton("link", () => goToItem(state, slowest), formatDuration(state.trace.items.most[slowest.index]))
    : "–";
  const counts = [count, errors, unanswered].map((number) => formatCount(number));
  const all = [...cells, ...counts, ...percentiles, longest, ...means];
  return Object.assign(make("tr", "", ...all.map((cell) => make("td", "", cell))), { title: cells[0] });
}

/** @param {State} state */
export function makeRequestTable(state) {
  const rows = rowsOf(state);
  if (!rows.length) return make("p", "empty", "No request began here.");
  const headings = "Request,Role,Process,Count,Errors,Unanswered,p50,p99,Longest,Mean,Mean queued";
  const table = make(
    "table",
    "calls requests",
    make("thead", "", make("tr", "", ...headings.split(",").map((text) => make("th", "", text)))),
    make("tbody", "", ...rows.slice(0, ROWS_MAX).map((row) => makeLine(state, row))),
  );
  const isPartial = rows.length > ROWS_MAX || rows.some((row) => row.durations.length < row.count);
  const remark = make("p", "faint", "weft report --json has every row, and every percentile.");
  return make("div", "", table, ...(isPartial ? [remark] : []));
}

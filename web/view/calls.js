// The table of the system calls that began in the chosen range.
import { make } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";
import { LANE, fieldOf, firstAtLeast } from "./model.js";

/** @import { State } from "./state.js" */
/** @typedef {{ count: number, time: number, longest: number }} Tally */
/** @typedef {Tally & { name: string, timed: number, errors: string[] }} CallRow */

/**
 * @param {State} state
 * @returns {Tally[]} By key, which stands for a call and how it ended.
 */
function tallyByKey({ trace, range, thread }) {
  const { start, key, count, amount, most } = trace.items;
  /** @type {Tally[]} */
  const tallies = [];
  for (const lane of trace.lanes) {
    if (lane.kind !== LANE.calls || (thread && lane.track !== thread)) continue;
    const last = firstAtLeast(start, lane, range?.to ?? Infinity);
    for (let index = firstAtLeast(start, lane, range?.from ?? -Infinity); index < last; index++) {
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
    const row = rows.get(name.label) ?? {
      name: name.label,
      count: 0,
      timed: 0,
      time: 0,
      longest: 0,
      errors: [],
    };
    rows.set(name.label, row);
    row.count += count;
    if (fieldOf(name, "untimed")) return;
    row.timed += count;
    row.time += time;
    row.longest = Math.max(row.longest, longest);
    if (fieldOf(name, "error")) row.errors.push(`${formatCount(count)} ${fieldOf(name, "error")}`);
  });
  return [...rows.values()].sort(
    (left, right) => right.time - left.time || right.count - left.count,
  );
}

/** @param {State} state */
export function makeCallTable(state) {
  const rows = rowsOf(state);
  if (!rows.length) return make("p", "empty", "No system call began here.");
  const headings = ["Call", "Count", "Time", "", "Mean", "Longest", "Errors"];
  const lines = rows.map(({ name, count, timed, time, longest, errors }) => {
    const bar = make("div", "bar");
    bar.style.width = `${(100 * time) / (rows[0].time || 1)}%`;
    const [total, mean, most] = [time, time / timed, longest].map((value) =>
      timed ? formatDuration(value) : "–",
    );
    const cells = [name, formatCount(count), total, bar, mean, most, errors.join(", ")];
    return make("tr", "", ...cells.map((cell) => make("td", "", cell)));
  });
  return make(
    "table",
    "calls",
    make("thead", "", make("tr", "", ...headings.map((heading) => make("th", "", heading)))),
    make("tbody", "", ...lines),
  );
}

// The calls or requests behind a row of their table, beside the details of the chosen one.
import { makeDetails } from "./details.js";
import { make, makeButton, replaceKeepingFocus } from "./dom.js";
import { formatCount, formatDuration, formatTime } from "./format.js";
import { fieldOf, firstAtLeast } from "./model.js";
import { makeAnswer } from "./slowest.js";
import { makeTable } from "./table.js";

/** @import { Item, Lane } from "./model.js" */
/** @import { State } from "./state.js" */
/** @import { Column } from "./table.js" */

/**
 * The indexes of the lane's items that began in the chosen range: the first, and one past the last.
 * @param {State} state
 * @param {Lane} lane
 */
export function begunInRange({ trace, range }, lane) {
  const edges = [range?.from ?? -Infinity, range?.to ?? Infinity];
  return edges.map((time) => firstAtLeast(trace.items.start, lane, time));
}

/**
 * @param {State} state
 * @returns {Column<Item>[]}
 */
function timeColumns({ trace: { items, names } }) {
  const isTimed = names.map((name) => !fieldOf(name, "untimed"));
  /** @param {Item} item */
  function showDuration({ index }) {
    if (!isTimed[items.key[index]]) return "–";
    const longest = formatDuration(items.most[index]);
    return items.count[index] > 1
      ? `${formatCount(items.count[index])} of up to ${longest}`
      : longest;
  }
  return [
    {
      title: "Start",
      value: ({ index }) => items.start[index],
      show: ({ index }) => formatTime(items.start[index], 1000),
      isText: true,
    },
    {
      title: "Duration",
      value: ({ index }) => (isTimed[items.key[index]] ? items.most[index] : NaN),
      show: showDuration,
    },
  ];
}

/**
 * @param {State} state
 * @param {Item} item
 */
function choose(state, item) {
  const path = state.pathOf.get(item.index) ?? null;
  state.goTo(item, state.tab);
  state.selectPath(path, state.tab);
}

/**
 * @param {State} state
 * @param {string} title
 * @param {Item[]} items
 * @param {Column<Item>[]} columns Those that follow the start and the duration.
 * @param {AbortSignal} signal It comes when the list is no longer shown.
 */
export function makeInstances(state, title, items, columns, signal) {
  const total = items.reduce((sum, { index }) => sum + state.trace.items.count[index], 0);
  const back = makeButton("link", () => state.enter(null), "‹ All");
  const caption = make(
    "p",
    "caption",
    back,
    make("b", "title", title),
    `${formatCount(total)} here`,
  );
  const all = [...timeColumns(state), ...columns];
  const table = makeTable(state, all, items, "-Duration", (item) => choose(state, item));
  const side = make("div", "side");
  function update() {
    const place = table.shown.findIndex(({ index }) => index === state.item?.index);
    table.lines.forEach((line, index) => line.classList.toggle("chosen", index === place));
    const path = state.item && state.pathOf.get(state.item.index);
    const parts =
      place < 0 ? [make("p", "empty", "Choose one to go to it.")] : [makeDetails(state)];
    replaceKeepingFocus(
      side,
      place >= 0 && path ? [makeAnswer(state.trace, path), ...parts] : parts,
    );
  }
  state.on("item", update, signal);
  update();
  return make("div", "instances", make("div", "captioned", caption, table.element), side);
}

// A table whose columns sort, and whose rows lead somewhere.
import { keyed, make, makeButton } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { State } from "./state.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} value What it sorts by; NaN if that is not known.
 * @property {(row: Row) => Child} [show] Otherwise the value is shown.
 * @property {boolean} [isText] It is set to the left, and sorts upwards at first.
 */

const ROWS_MAX = 500;

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => string} value
 * @returns {Column<Row>}
 */
export function textColumn(title, value) {
  return { title, value, isText: true };
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @returns {Column<Row>}
 */
export function countColumn(title, value) {
  return { title, value, show: (row) => formatCount(value(row)) };
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @returns {Column<Row>}
 */
export function timeColumn(title, value) {
  return { title, value, show: (row) => (isNaN(value(row)) ? "–" : formatDuration(value(row))) };
}

/**
 * What is not known comes last, either way.
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>} column
 * @param {boolean} isFalling
 */
function firstRows(rows, column, isFalling) {
  const sign = isFalling ? -1 : 1;
  const values = rows.map(column.value);
  const known = values.map((value) => (Number.isNaN(value) ? sign * Infinity : value));
  /** @type {(left: number, right: number) => number} */
  const compare = (left, right) =>
    sign * (+(known[left] > known[right]) - +(known[left] < known[right]));
  return [...rows.keys()]
    .sort(compare)
    .slice(0, ROWS_MAX)
    .map((index) => rows[index]);
}

/**
 * @template Row
 * @param {State} state
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {string} usualOrder A column's title, after a "-" if it falls.
 * @param {(row: Row) => void} choose
 */
export function makeTable(state, columns, rows, usualOrder, choose) {
  /** @param {string | undefined} order */
  const columnOf = (order) => columns.find(({ title }) => title === order?.replace(/^-/, ""));
  const wanted = state.sorts.get(state.tableName());
  const order = wanted && columnOf(wanted) ? wanted : usualOrder;
  const [sorted, isFalling] = [columnOf(order) ?? columns[0], order.startsWith("-")];
  const headings = columns.map((column) => {
    const falls = column === sorted ? !isFalling : !column.isText;
    const sort = () => state.sortBy((falls ? "-" : "") + column.title);
    const heading = make("th", column.isText ? "text" : "");
    heading.append(keyed(column.title, makeButton("", sort, column.title)));
    if (column === sorted) heading.ariaSort = isFalling ? "descending" : "ascending";
    return heading;
  });
  const shown = firstRows(rows, sorted, isFalling);
  const lines = shown.map((row) => {
    const cells = columns.map(({ show, value, isText }, index) => {
      const content = show ? show(row) : String(value(row));
      // The button is for the keyboard. Its click reaches the row.
      const cell = make(
        "td",
        isText ? "text" : "",
        index ? content : make("button", "link", content),
      );
      return Object.assign(cell, { title: isText ? cell.textContent : "" });
    });
    const line = make("tr", "", ...cells);
    line.addEventListener("click", () => choose(row));
    return line;
  });
  const head = make("thead", "", make("tr", "", ...headings));
  const element = make("div", "table", make("table", "", head, make("tbody", "", ...lines)));
  const remark = `${ROWS_MAX} of ${formatCount(rows.length)} rows. For others, sort or choose a range.`;
  if (rows.length > ROWS_MAX) element.append(make("p", "caption", remark));
  return { element, shown, lines };
}

// The search box: it counts what the finder finds, and steps through that.
import { byId } from "./dom.js";
import { find } from "./finder.js";
import { formatCount } from "./format.js";

/** @import { Item, Track } from "./model.js" */
/** @import { State } from "./state.js" */

const TYPING_PAUSE = 120;

/** @param {State} state */
export function listenToSearch(state) {
  const box = /** @type {HTMLInputElement} */ (byId("search"));
  /** @type {(Item | Track)[]} */
  let found = [];
  let [total, place, timer] = ["", -1, 0];

  /**
   * A summary counts as all that it stands for.
   * @param {(Item | Track)[]} some
   */
  const countOf = (some) =>
    some.reduce((sum, one) => sum + ("lane" in one ? state.trace.items.count[one.index] : 1), 0);

  /** @param {string} text */
  function tell(text) {
    byId("found").textContent = state.query && text + (state.range ? " in the range" : "");
  }

  function search() {
    const { items, tracks, mayLack } = find(state);
    found = [...items, ...tracks];
    place = -1;
    total = formatCount(countOf(found)) + (mayLack ? " or more" : "");
    state.matches = items.length ? new Uint8Array(state.colours.length) : null;
    for (const { index } of items) if (state.matches) state.matches[index] = 1;
    tell(mayLack && !found.length ? "0 found outside summaries" : `${total} found`);
  }

  /** @param {number} step */
  function advance(step) {
    state.searchFor(box.value);
    if (!found.length) return;
    place = (Math.max(place, step < 0 ? 0 : -1) + step + found.length) % found.length;
    const next = found[place];
    if ("lane" in next) state.goTo(next);
    else state.reveal([next]);
    const before = countOf(found.slice(0, place));
    const places = new Set([before + 1, before + countOf([next])]);
    tell(`${[...places].map((number) => formatCount(number)).join("–")} of ${total}`);
  }

  state.on("range", search);
  state.on("query", () => {
    if (box.value.trim() !== state.query) box.value = state.query;
    search();
  });
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => state.searchFor(box.value), TYPING_PAUSE);
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter") advance(event.shiftKey ? -1 : 1);
    if (event.key !== "Escape") return;
    box.value = "";
    box.blur();
    state.searchFor("");
  });
}

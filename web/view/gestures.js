// The mouse and the keys, on the timeline.
import { byId, make } from "./dom.js";
import { formatCount, formatDuration, formatLevel } from "./format.js";
import { LANE, firstAtLeast, indexesIn, isRate, labelOf } from "./model.js";

/** @import { Item, Lane } from "./model.js" */
/** @import { State } from "./state.js" */

const SLACK = 4; // in pixels: of a hand that clicks, and around a narrow item

/**
 * From 0 at the left of the plot to 1 at its right.
 * @param {MouseEvent} event
 */
function placeOf(event) {
  const box = byId("plot").getBoundingClientRect();
  return Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
}

/**
 * @param {State["view"]} period
 * @param {MouseEvent} event
 */
function timeOf({ from, to }, event) {
  return from + placeOf(event) * (to - from);
}

/**
 * @param {State} state
 * @param {Lane} lane
 * @param {number} time
 * @param {number} depth
 * @returns {?Item}
 */
function nearest({ trace: { items }, view }, lane, time, depth) {
  const slack = (SLACK * (view.to - view.from)) / byId("plot").clientWidth;
  const [first, last] = indexesIn(items, lane, { from: time - slack, to: time + slack });
  let found = null;
  for (let index = first, least = slack; index < last; index++) {
    const distance = Math.max(items.start[index] - time, time - items.end[index], 0);
    if (items.row[index] !== depth || distance > least) continue;
    least = distance;
    found = { lane, index };
  }
  return found;
}

/**
 * @param {State} state
 * @param {MouseEvent} event
 * @returns {?Item}
 */
function itemUnder(state, event) {
  const y = event.clientY - byId("plot").getBoundingClientRect().top + byId("scroller").scrollTop;
  const time = timeOf(state.view, event);
  const row = state.layout.rowsBetween(y, y).at(0);
  const lives = row && !row.track ? row.group.lives : [];
  const life = lives.map((lane) => nearest(state, lane, time, 0)).find(Boolean);
  if (life) return life;
  const band = row?.bands.find(
    ({ lane, top, rowHeight }) => y >= top && y < top + lane.rows * rowHeight,
  );
  const item = band && nearest(state, band.lane, time, Math.floor((y - band.top) / band.rowHeight));
  if (item) return item;
  if (band?.lane.kind === LANE.levels && !isRate(band.lane.track)) {
    const index = firstAtLeast(state.trace.items.start, band.lane, time) - 1;
    if (index >= band.lane.first && time <= band.lane.track.ended)
      return { lane: band.lane, index };
  }
  const losses = state.losses.filter(({ track }) => track.pid < 0 || track === row?.track);
  return losses.map((lane) => nearest(state, lane, time, 0)).find(Boolean) ?? null;
}

/**
 * @param {State} state
 * @param {MouseEvent} event
 */
function showTip({ trace }, event, /** @type {?Item} */ item) {
  const tip = byId("tip");
  tip.hidden = !item;
  byId("plot").style.cursor = item ? "pointer" : "";
  if (!item) return;
  const [amount, count] = [trace.items.amount[item.index], trace.items.count[item.index]];
  const isLevel = item.lane.kind === LANE.levels;
  const size = isLevel
    ? formatLevel(item.lane.track, amount)
    : amount
      ? formatDuration(amount)
      : "";
  const summary = count > 1 ? `summary of ${formatCount(count)}` : "";
  tip.replaceChildren(
    labelOf(trace, item),
    make("small", "", [size, summary].filter(Boolean).join(", ")),
  );
  tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

/**
 * @typedef {object} Drag
 * @property {(event: PointerEvent) => void} move
 * @property {(event: PointerEvent) => void} [click] For a press that did not move.
 * @property {() => void} [finish]
 */

/**
 * @param {HTMLElement} element
 * @param {(event: PointerEvent) => Drag} begin
 */
export function onDrag(element, begin) {
  element.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const drag = begin(down);
    const listening = new AbortController();
    let hasMoved = false;
    element.setPointerCapture(down.pointerId);
    const move = (/** @type {PointerEvent} */ event) => {
      hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > SLACK;
      if (hasMoved) drag.move(event);
    };
    const release = (/** @type {PointerEvent} */ event) => {
      listening.abort();
      if (hasMoved) drag.finish?.();
      else if (event.type === "pointerup") drag.click?.(event);
    };
    element.addEventListener("pointermove", move, listening);
    element.addEventListener("pointerup", release, listening);
    element.addEventListener("pointercancel", release, listening);
  });
}

/**
 * @param {State} state
 * @param {PointerEvent} down
 * @returns {Drag}
 */
function selecting(state, down) {
  const start = timeOf(state.view, down);
  return {
    move(event) {
      const time = timeOf(state.view, event);
      state.range = { from: Math.min(start, time), to: Math.max(start, time) };
      state.announce();
    },
    finish: () => state.selectRange(state.range),
    click: () => state.selectRange(null),
  };
}

/**
 * @param {State} state
 * @param {PointerEvent} down
 * @returns {Drag}
 */
function panning(state, down) {
  const { view } = state;
  const { scrollTop } = byId("scroller");
  return {
    move(event) {
      const shift =
        ((down.clientX - event.clientX) / byId("plot").clientWidth) * (view.to - view.from);
      byId("scroller").scrollTop = scrollTop + down.clientY - event.clientY;
      state.show({ from: view.from + shift, to: view.to + shift });
    },
    click: (event) => state.selectItem(itemUnder(state, event)),
  };
}

/**
 * @param {State} state
 * @param {PointerEvent} down
 * @returns {Drag}
 */
function framing(state, down) {
  const start = timeOf(state.whole, down);
  const half = (state.view.to - state.view.from) / 2;
  return {
    move(event) {
      const time = timeOf(state.whole, event);
      state.show({ from: Math.min(start, time), to: Math.max(start, time) });
    },
    click: () => state.show({ from: start - half, to: start + half }),
  };
}

/**
 * @param {State} state
 * @param {WheelEvent} event
 */
function turnWheel(state, event) {
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    state.pan(((event.deltaX || event.deltaY) * unit) / byId("plot").clientWidth);
  } else {
    state.zoom(Math.exp(Math.max(-1, Math.min(event.deltaY * unit * 0.003, 1))), placeOf(event));
  }
}

/**
 * @param {State} state
 * @param {() => number} anchor Where the pointer is.
 * @returns {[string[], () => void][]}
 */
function keysFor(state, anchor) {
  const focusSearch = () => {
    byId("search").focus();
    /** @type {HTMLInputElement} */ (byId("search")).select();
  };
  const clear = () => {
    state.selectItem(null);
    state.selectRange(null);
    state.selectThread(null);
    state.selectPath(null);
  };
  return [
    [["w", "+", "="], () => state.zoom(2 / 3, anchor())],
    [["s", "-"], () => state.zoom(3 / 2, anchor())],
    [["a", "arrowleft"], () => state.pan(-0.15)],
    [["d", "arrowright"], () => state.pan(0.15)],
    [["arrowup"], () => byId("scroller").scrollBy(0, -60)],
    [["arrowdown"], () => byId("scroller").scrollBy(0, 60)],
    [["0", "home"], () => state.show(state.whole)],
    [["f"], () => state.frameChoice()],
    [["v"], () => state.selectRange(state.view)],
    [["escape"], () => (state.within.has(state.tab) ? state.enter(null) : clear())],
    [["/"], focusSearch],
    [["t"], () => byId("theme").click()],
    [["?"], () => byId("show-help").click()],
  ];
}

/** @param {State} state */
export function listenToGestures(state) {
  const plot = byId("plot");
  let anchor = 0.5;
  onDrag(plot, (down) => (down.shiftKey ? selecting : panning)(state, down));
  onDrag(byId("axis"), (down) => selecting(state, down));
  onDrag(byId("overview"), (down) => framing(state, down));
  for (const id of ["plot", "axis", "path"]) {
    byId(id).addEventListener("wheel", (event) => turnWheel(state, event), { passive: false });
  }
  plot.addEventListener("dblclick", () => state.frameChoice());
  plot.addEventListener("pointermove", (event) => {
    anchor = placeOf(event);
    showTip(state, event, event.buttons ? null : itemUnder(state, event));
  });
  plot.addEventListener("pointerleave", () => {
    anchor = 0.5;
    byId("tip").hidden = true;
  });
  state.on("picture", () => (byId("tip").hidden = true));

  const keys = keysFor(state, () => anchor);
  addEventListener("keydown", (event) => {
    const isTaken =
      event.target instanceof HTMLInputElement || document.querySelector("dialog[open]");
    const action = keys.find(([names]) => names.includes(event.key.toLowerCase()))?.[1];
    if (!action || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}

// What the user has chosen, and the ways to change it. Whoever shows a part of it listens here.
import { colourItems } from "./colours.js";
import { Layout, groupTracks } from "./layout.js";
import { LANE, indexesIn, threadAt } from "./model.js";
import { findPathItems } from "./relations.js";

/** @import { Item, Period, SlowSpan, Trace, Track } from "./model.js" */
/** @import { Group } from "./layout.js" */
/** @typedef {"picture" | "layout" | "reveal" | "item" | "range" | "path" | "panel" | "query"} Change */
/** @typedef {"slowest" | "details" | "on-cpu" | "off-cpu" | "calls" | "requests"} TabName */

const NARROWEST_VIEW = 100;
const PATH_STRIP_HEIGHT = 24;

/**
 * Whether the tab is of the chosen range and thread.
 * @param {TabName} tab
 */
export function isOfRange(tab) {
  return tab !== "slowest" && tab !== "details";
}

export class State {
  /** @param {Trace} trace */
  constructor(trace) {
    this.trace = trace;
    this.colours = colourItems(trace);
    this.losses = trace.lanes.filter((lane) => lane.kind === LANE.losses);
    this.slowest = trace.facts.paths.slice(0, trace.facts.slowestCount);
    this.pathOf = findPathItems(trace);
    this.groups = groupTracks(trace);
    /** @type {?Group} The threads of the chosen path, if they lie too far apart to be seen. */
    this.gathered = null;
    this.layout = new Layout(this.groups);
    /** The height that there is for tracks. */
    this.room = Infinity;
    /** @type {Period} */
    this.whole = { from: trace.facts.from, to: Math.max(trace.facts.to, trace.facts.from + 1000) };
    /** @type {Period} */
    this.view = this.whole;
    /** @type {?Item} */
    this.item = null;
    /** @type {?Period} */
    this.range = null;
    /** @type {?Track} The one thread that the flame graphs and the table are of. */
    this.thread = null;
    /** @type {?SlowSpan} */
    this.path = null;
    /** @type {(Track | undefined)[]} The thread of each of its segments. */
    this.pathTracks = [];
    /** @type {"item" | "range" | "path"} Which of these was chosen last. */
    this.latest = "item";
    const has = (/** @type {number} */ kind) => trace.lanes.some((lane) => lane.kind === kind);
    /** @type {TabName[]} */
    this.tabs = ["slowest", "details", "on-cpu", "off-cpu", "calls"];
    if (has(LANE.requests)) this.tabs.push("requests");
    /** @type {TabName} The one that a new range is shown in. */
    this.rangeTab = has(LANE.samples) ? "on-cpu" : "calls";
    /** @type {TabName} */
    this.firstTab = this.slowest.length ? "slowest" : this.rangeTab;
    /** @type {TabName} */
    this.tab = this.firstTab;
    /** @type {Map<TabName, string>} The row that a table has open, or the frame zoomed to. */
    this.within = new Map();
    /** @type {Map<string, string>} By the name of a table: its order, if that is not the usual. */
    this.sorts = new Map();
    this.query = "";
    /** @type {?Uint8Array} For each item, whether the search found it. */
    this.matches = null;
    /** @type {Track[]} The tracks to scroll to; the first matters most. */
    this.revealed = [];
    this.changes = new EventTarget();
  }

  /**
   * @param {Change} change
   * @param {() => void} listener
   * @param {AbortSignal} [signal] Ends the listening.
   */
  on(change, listener, signal) {
    this.changes.addEventListener(change, listener, { signal });
  }

  /** @param {...Change} changes */
  announce(...changes) {
    for (const change of [...changes, "picture"]) this.changes.dispatchEvent(new Event(change));
  }

  /** @param {Period} period */
  show({ from, to }) {
    const { whole } = this;
    const width = Math.min(Math.max(to - from, NARROWEST_VIEW), whole.to - whole.from);
    const start = Math.min(Math.max((from + to - width) / 2, whole.from), whole.to - width);
    this.view = { from: start, to: start + width };
    this.announce();
  }

  /**
   * @param {Period} period
   * @param {number} margin On each side, as a share of the period.
   */
  frame({ from, to }, margin = 0.1) {
    this.show({ from: from - (to - from) * margin, to: to + (to - from) * margin });
  }

  /**
   * @param {number} factor Below 1 to zoom in.
   * @param {number} anchor The place that stays still, from 0 at the left to 1.
   */
  zoom(factor, anchor) {
    const width = this.view.to - this.view.from;
    const next = Math.max(width * factor, NARROWEST_VIEW);
    const from = this.view.from + (width - next) * anchor;
    this.show({ from, to: from + next });
  }

  /** @param {number} share Of the view's width. */
  pan(share) {
    const shift = (this.view.to - this.view.from) * share;
    this.show({ from: this.view.from + shift, to: this.view.to + shift });
  }

  /** @param {TabName} tab */
  showTab(tab) {
    if (tab === this.tab) return;
    this.tab = tab;
    if (isOfRange(tab)) this.rangeTab = tab;
    this.announce("panel");
  }

  /** @param {?string} part A row or a frame of the tab that is shown; null for all of it. */
  enter(part) {
    if (part && isOfRange(this.tab)) this.within.set(this.tab, part);
    else this.within.delete(this.tab);
    this.announce("panel");
  }

  tableName() {
    return this.within.has(this.tab) ? `one of the ${this.tab}` : this.tab;
  }

  /** @param {?string} order Of the table that is shown. */
  sortBy(order) {
    if (order) this.sorts.set(this.tableName(), order);
    else this.sorts.delete(this.tableName());
    this.announce("panel");
  }

  /** @param {string} query */
  searchFor(query) {
    if (query.trim() === this.query) return;
    this.query = query.trim();
    this.announce("query");
  }

  /** @param {Item} item */
  periodOf({ index }) {
    return { from: this.trace.items.start[index], to: this.trace.items.end[index] };
  }

  frameChoice() {
    const periods = {
      item: this.item && this.periodOf(this.item),
      range: this.range,
      path: this.path,
    };
    const period = periods[this.latest] ?? periods.item ?? periods.range ?? periods.path;
    if (period) this.frame(period);
  }

  /**
   * @param {?Item} item
   * @param {TabName} tab To show it in.
   */
  selectItem(item, tab = "details") {
    this.item = item;
    if (item) {
      this.latest = "item";
      this.showTab(tab);
    }
    this.announce("item");
  }

  /**
   * @param {Item} item
   * @param {TabName} [tab]
   */
  goTo(item, tab) {
    const { from, to } = this.periodOf(item);
    const width = this.view.to - this.view.from;
    if (to > from) this.frame({ from, to }, 2);
    else this.show({ from: from - width / 2, to: from + width / 2 });
    this.selectItem(item, tab);
    this.reveal([item.lane.track]);
  }

  /** @param {?Period} range */
  selectRange(range) {
    this.range = range && {
      from: this.edge(range.from, Math.floor),
      to: this.edge(range.to, Math.ceil),
    };
    if (range) {
      this.latest = "range";
      this.showTab(this.rangeTab);
    }
    this.announce("range");
  }

  /**
   * A summary cannot be split, so an edge that cuts one moves out to the end of its step.
   * @param {number} time
   * @param {(number: number) => number} outwards
   */
  edge(time, outwards) {
    const { items, lanes, facts } = this.trace;
    const cutsSummary = (/** @type {Trace["lanes"][0]} */ lane) => {
      if (![LANE.calls, LANE.requests, LANE.samples, LANE.waits].includes(lane.kind)) return false;
      const [first, end] = indexesIn(items, lane, { from: time, to: time });
      return items.count.subarray(first, end).some((count) => count > 1);
    };
    const step = facts.grain && lanes.some(cutsSummary) ? facts.grain : 1;
    return outwards(time / step) * step;
  }

  /** @param {?Track} thread */
  selectThread(thread) {
    this.thread = thread;
    if (thread) this.showTab(this.rangeTab);
    this.announce("layout", "range");
  }

  /**
   * @param {?SlowSpan} span
   * @param {TabName} tab To show it in.
   */
  selectPath(span, tab = "slowest") {
    this.path = span;
    /** @type {Map<number, Track | undefined>} */
    const threads = new Map();
    for (const { tid, to } of span ? [span, ...span.segments] : []) {
      if (!threads.has(tid)) threads.set(tid, threadAt(this.trace, tid, to));
    }
    this.pathTracks = span?.segments.map(({ tid }) => threads.get(tid)) ?? [];
    const tracks = [...threads.values()].filter((track) => track !== undefined);
    this.gather(tracks);
    this.announce("path");
    if (!span) return;
    this.latest = "path";
    this.showTab(tab);
    this.frame(span, 0.2);
    this.reveal(tracks);
  }

  /** @param {Track[]} tracks */
  gather(tracks) {
    const usual = new Layout(this.groups);
    const isScattered = tracks.length > 1 && usual.reachOf(tracks) > this.room - PATH_STRIP_HEIGHT;
    this.gathered = isScattered
      ? { title: "On the path", note: "", tracks, isOpen: true, lives: [] }
      : null;
    this.layOut();
  }

  layOut() {
    this.layout = new Layout(this.groups, this.gathered);
    this.announce("layout");
  }

  /** @param {Group} group */
  toggle(group) {
    group.isOpen = !group.isOpen;
    this.layOut();
  }

  /** @param {Track[]} tracks */
  reveal(tracks) {
    for (const group of this.gathered ? [this.gathered, ...this.groups] : this.groups) {
      const hidden = tracks.filter((track) => !this.layout.rowOf.has(track));
      if (!group.isOpen && hidden.some((track) => group.tracks.includes(track))) this.toggle(group);
    }
    this.revealed = tracks;
    this.announce("reveal");
  }
}

// Keeps the timeline's canvases and its column of labels in step with the state.
import { byId, keyed, make, makeButton, replaceKeepingFocus } from "./dom.js";
import { formatDuration } from "./format.js";
import { TRACK, labelOf, localId, titleOf } from "./model.js";
import {
  paintAxis,
  paintGrid,
  paintIdleness,
  paintLives,
  paintLosses,
  paintOverview,
  paintPathStrip,
  paintSelection,
} from "./paint_frame.js";
import { paintLanes } from "./paint_lanes.js";
import { paintLinks } from "./paint_links.js";
import { Scene } from "./scene.js";

/** @import { Row } from "./layout.js" */
/** @import { State } from "./state.js" */

const NOTES = { [TRACK.jobs]: "jobs", [TRACK.channel]: "channel" };

/**
 * @param {State} state
 * @param {Row} row
 */
function makeLabel(state, { group, track }) {
  const title = make("span", "title", track ? titleOf(track) : group.title);
  if (!track) {
    const heading = makeButton(
      "group",
      () => state.toggle(group),
      title,
      make("small", "", group.note),
    );
    return Object.assign(heading, { ariaExpanded: String(group.isOpen) });
  }
  if (track.kind !== TRACK.thread)
    return make("div", "track", title, make("small", "", NOTES[track.kind] ?? ""));
  const choose = () => state.selectThread(state.thread === track ? null : track);
  const label = makeButton("track", choose, title, make("small", "", localId(track.id)));
  return Object.assign(label, { ariaPressed: String(state.thread === track) });
}

/**
 * @param {State} state
 * @param {Row[]} rows
 */
function showLabels(state, rows) {
  const labels = rows.map((row) => {
    const label = makeLabel(state, row);
    const life = row.track ? undefined : row.group.lives.at(0);
    label.title = life
      ? labelOf(state.trace, { lane: life, index: life.first })
      : (label.firstChild?.textContent ?? "");
    Object.assign(label.style, { top: `${row.top}px`, height: `${row.height}px` });
    return keyed(String(row.track?.number ?? row.group.title + row.group.note), label);
  });
  replaceKeepingFocus(byId("labels"), labels);
}

/** @param {State} state */
function scrollToRevealed({ layout, revealed }) {
  const scroller = byId("scroller");
  const rows = revealed.flatMap((track) => layout.rowOf.get(track) ?? []);
  if (!rows.length) return;
  const allFit = layout.reachOf(revealed) <= scroller.clientHeight;
  for (const { top, height } of allFit ? rows : rows.slice(0, 1)) {
    scroller.scrollTop = Math.min(
      Math.max(scroller.scrollTop, top + height - scroller.clientHeight),
      top,
    );
  }
}

/** @param {State} state */
export function showTimeline(state) {
  const scroller = byId("scroller");
  const plot = byId("plot");
  /** @type {Row[]} */
  let labelled = [];
  let isDue = false;

  function draw() {
    isDue = false;
    const { view } = state;
    state.room = scroller.clientHeight;
    plot.style.height = `${scroller.clientHeight}px`;
    byId("ruler").style.width = `${scroller.clientWidth}px`;
    const rows = state.layout.rowsBetween(
      scroller.scrollTop,
      scroller.scrollTop + scroller.clientHeight,
    );
    if (rows[0] !== labelled[0] || rows.length !== labelled.length)
      showLabels(state, (labelled = rows));
    if (!plot.clientWidth) return;
    const scene = new Scene(state, plot, view, scroller.scrollTop);
    paintGrid(scene, rows);
    paintIdleness(scene, rows);
    paintLives(scene, rows);
    paintLanes(scene, rows);
    paintLosses(scene, rows);
    paintLinks(scene, rows);
    paintSelection(scene);
    paintAxis(new Scene(state, byId("axis"), view));
    paintOverview(new Scene(state, byId("overview"), state.whole));
    if (state.path) paintPathStrip(new Scene(state, byId("path"), view));
    byId("in-view").textContent = `${formatDuration(view.to - view.from)} in view`;
    Object.assign(plot.dataset, view);
  }

  function drawSoon() {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  function resize() {
    labelled = [];
    byId("labels").style.height = `${state.layout.height}px`;
  }

  state.on("picture", drawSoon);
  state.on("layout", resize);
  state.on("reveal", () => scrollToRevealed(state));
  state.on("path", () => byId("ruler").classList.toggle("has-path", Boolean(state.path)));
  scroller.addEventListener("scroll", drawSoon);
  new ResizeObserver(drawSoon).observe(scroller);
  resize();
  draw();
}

// The tabs under the timeline, and the divider above them.
import { makeCallTable } from "./calls.js";
import { makeDetails } from "./details.js";
import { byId, makeButton, replaceKeepingFocus } from "./dom.js";
import { makeFlameGraph } from "./flames.js";
import { formatDuration, formatTime } from "./format.js";
import { onDrag } from "./gestures.js";
import { LANE, nameOfThread } from "./model.js";
import { makeRequestTable } from "./requests.js";
import { makeSlowest } from "./slowest.js";
import { isOfRange } from "./state.js";

/** @import { State, TabName } from "./state.js" */

/**
 * The signal comes when what `make` made is no longer shown.
 * @type {Record<TabName, { title: string, make: (state: State, signal: AbortSignal) => HTMLElement }>}
 */
const TABS = {
  slowest: { title: "Slowest spans", make: makeSlowest },
  details: { title: "Details", make: makeDetails },
  "on-cpu": { title: "On CPU", make: (state) => makeFlameGraph(state, LANE.samples) },
  "off-cpu": { title: "Off CPU", make: (state) => makeFlameGraph(state, LANE.waits) },
  calls: { title: "System calls", make: makeCallTable },
  requests: { title: "Requests", make: makeRequestTable },
};
const DIVIDER_STEP = 60;

/** @param {State} state */
function describeScope({ range, thread }) {
  const threads = thread ? nameOfThread(thread) : "All threads";
  if (!range) return `${threads}, all the time. Drag along the time axis to choose a range.`;
  const length = range.to - range.from;
  return `${threads}, ${formatDuration(length)} from ${formatTime(range.from, length / 1000)}`;
}

function offerDivider() {
  const [divider, panel] = [byId("divider"), byId("panel")];
  const resize = (/** @type {number} */ height) => (panel.style.height = `${height}px`);
  onDrag(divider, () => ({ move: (event) => resize(innerHeight - event.clientY) }));
  divider.addEventListener(
    "dblclick",
    () => (panel.style.height = panel.style.height ? "" : "70vh"),
  );
  divider.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.stopPropagation();
    resize(panel.offsetHeight + (event.key === "ArrowUp" ? DIVIDER_STEP : -DIVIDER_STEP));
  });
}

/** @param {State} state */
export function showPanel(state) {
  let showing = new AbortController();
  let isDue = false;

  function show() {
    isDue = false;
    const { tab } = state;
    for (const other of state.tabs) byId(`tab-${other}`).ariaSelected = String(other === tab);
    byId("scope").textContent = isOfRange(tab) ? describeScope(state) : "";
    showing.abort();
    showing = new AbortController();
    const content = byId("content");
    replaceKeepingFocus(content, [TABS[tab].make(state, showing.signal)]);
    content.scrollTop = 0;
    content.querySelector(".hot")?.scrollIntoView({ block: "center" });
  }

  // One action may change several things.
  function showSoon() {
    if (!isDue) queueMicrotask(show);
    isDue = true;
  }

  for (const tab of state.tabs) {
    const button = makeButton("", () => state.showTab(tab), TABS[tab].title);
    byId("tabs").append(Object.assign(button, { id: `tab-${tab}`, role: "tab" }));
  }
  state.on("panel", showSoon);
  state.on("item", () => state.tab === "details" && showSoon());
  state.on("range", () => isOfRange(state.tab) && showSoon());
  offerDivider();
  showSoon();
}

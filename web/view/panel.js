// The tabs under the timeline.
import { makeCallTable } from "./calls.js";
import { makeDetails } from "./details.js";
import { byId, makeButton } from "./dom.js";
import { makeFlameGraph } from "./flames.js";
import { formatDuration, formatTime } from "./format.js";
import { onDrag } from "./gestures.js";
import { LANE, localId, titleOf } from "./model.js";
import { makeRequestTable } from "./requests.js";
import { makeSlowest } from "./slowest.js";

/** @import { State } from "./state.js" */
/** @typedef {{ id: string, title: string, isOfRange?: boolean, make: () => HTMLElement }} Tab */

/** @param {State} state */
function describeScope({ range, thread }) {
  const threads = thread ? `${titleOf(thread)} ${localId(thread.id)}` : "All threads";
  if (!range) return `${threads}, all the time. Drag along the time axis to choose a range.`;
  const length = range.to - range.from;
  return `${threads}, ${formatDuration(length)} from ${formatTime(range.from, length / 1000)}`;
}

/** @param {State} state */
export function showPanel(state) {
  const slowest = makeSlowest(state);
  /** @type {Tab[]} */
  const tabs = [
    { id: "slowest", title: "Slowest spans", make: () => slowest },
    { id: "details", title: "Details", make: () => makeDetails(state) },
    {
      id: "on-cpu",
      title: "On CPU",
      isOfRange: true,
      make: () => makeFlameGraph(state, LANE.samples),
    },
    {
      id: "off-cpu",
      title: "Off CPU",
      isOfRange: true,
      make: () => makeFlameGraph(state, LANE.waits),
    },
    { id: "calls", title: "System calls", isOfRange: true, make: () => makeCallTable(state) },
  ];
  const [slowestTab, detailsTab, onCpuTab, , callsTab] = tabs;
  if (state.trace.lanes.some((lane) => lane.kind === LANE.requests))
    tabs.push({ id: "requests", title: "Requests", isOfRange: true, make: () => makeRequestTable(state) });
  const hasSamples = state.trace.lanes.some((lane) => lane.kind === LANE.samples);
  let rangeTab = hasSamples ? onCpuTab : callsTab;
  let current = state.trace.facts.slowest.length ? slowestTab : rangeTab;

  /** @param {Tab} tab */
  function open(tab) {
    current = tab;
    if (tab.isOfRange) rangeTab = tab;
    for (const other of tabs) byId(`tab-${other.id}`).ariaSelected = String(other === tab);
    byId("scope").textContent = tab.isOfRange ? describeScope(state) : "";
    const content = tab.make();
    if (content.isConnected) return;
    byId("content").replaceChildren(content);
    byId("content").scrollTop = 0;
  }

  for (const tab of tabs) {
    const button = makeButton("", () => open(tab), tab.title);
    byId("tabs").append(Object.assign(button, { id: `tab-${tab.id}`, role: "tab" }));
  }
  state.on("item", () => open(state.item ? detailsTab : current));
  state.on("range", () => open(state.range || state.thread ? rangeTab : current));
  state.on("path", () => open(state.path ? slowestTab : current));
  onDrag(byId("divider"), () => ({
    move: (event) => (byId("panel").style.height = `${innerHeight - event.clientY}px`),
  }));
  open(current);
}

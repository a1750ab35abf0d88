// The timeline page. src/output/view/bundle.py joins this module and those that it imports.
import { followAddress } from "./address.js";
import { byId } from "./dom.js";
import { listenToGestures } from "./gestures.js";
import { showHeader } from "./header.js";
import { loadTrace } from "./load.js";
import { showPanel } from "./panel.js";
import { listenToSearch } from "./search.js";
import { State } from "./state.js";
import { showTimeline } from "./timeline.js";

async function start() {
  const data = byId("data");
  const state = new State(await loadTrace(data.textContent ?? ""));
  data.remove();
  showHeader(state);
  showPanel(state);
  showTimeline(state);
  listenToGestures(state);
  listenToSearch(state);
  followAddress(state);
  byId("loading").remove();
  performance.mark("first picture");
}

addEventListener("DOMContentLoaded", () =>
  start().catch((error) => {
    byId("loading").textContent =
      `This page cannot be shown, as it is damaged or the browser is too old: ${error}`;
  }),
);

// The slowest spans, and why the chosen one was slow.
import { stateColour } from "./colours.js";
import { makeStack } from "./details.js";
import { make, makeButton } from "./dom.js";
import { formatCount, formatDuration, formatShare, formatTime } from "./format.js";
import { localId } from "./model.js";

/** @import { SlowSpan, Trace } from "./model.js" */
/** @import { State } from "./state.js" */

/** @param {SlowSpan} span */
export function makePathBar({ from, to, segments }) {
  const percent = (/** @type {number} */ time) => `${(100 * (time - from)) / (to - from || 1)}%`;
  const stops = segments.map(
    (segment) => `${stateColour(segment.state)} ${percent(segment.from)} ${percent(segment.to)}`,
  );
  const bar = make("span", "path-bar");
  bar.style.background = `linear-gradient(to right, ${stops.join()})`;
  return bar;
}

/**
 * @param {number} time
 * @param {number} whole
 * @param {...(Node | string)} cause
 */
function makeShare(time, whole, ...cause) {
  const amounts = [
    make("b", "", formatDuration(time)),
    make("small", "", formatShare(time / whole)),
  ];
  return make("summary", "", ...amounts, make("span", "", ...cause));
}

/**
 * @param {Trace} trace
 * @param {SlowSpan} span
 */
export function makeAnswer(trace, span) {
  const length = span.to - span.from;
  const shares = span.shares.map(({ time, state, sentence, stack }) => {
    const swatch = make("i", "swatch");
    swatch.style.background = stateColour(state);
    const summary = makeShare(time, length, swatch, sentence);
    return make(
      "details",
      "",
      summary,
      stack ? makeStack(trace, stack) : make("p", "faint", "No stack was recorded."),
    );
  });
  const rest = span.shares.reduce((left, share) => left - share.time, length);
  if (rest > 0)
    shares.push(
      make(
        "details",
        "faint",
        makeShare(rest, length, "in smaller shares"),
        make("p", "", "weft why --all lists them."),
      ),
    );
  const usual =
    span.count > 1 ? `; median ${formatDuration(span.median)} of ${formatCount(span.count)}` : "";
  const heading = make(
    "h2",
    "",
    `${span.name} took ${formatDuration(length)}`,
    make("small", "", `in ${span.comm || "thread"} (${localId(span.tid)})${usual}`),
  );
  return make(
    "section",
    "answer",
    heading,
    ...shares,
    ...span.notes.map((note) => make("p", "faint", note)),
  );
}

/**
 * @param {State} state
 * @param {AbortSignal} signal It comes when the list is no longer shown.
 */
export function makeSlowest(state, signal) {
  const { slowest } = state;
  if (!slowest.length && !state.path)
    return make("p", "empty", "This trace has no span, probed function or system call to explain.");
  const hint = make(
    "p",
    "empty",
    "Choose a span to see its critical path: what it really waited for.",
  );
  const both = make("div", "slowest", make("div", "spans"), hint);
  const buttons = slowest.map((span) =>
    makeButton(
      "",
      () => state.selectPath(span),
      make("span", "title", span.name),
      make("b", "", formatDuration(span.to - span.from)),
      makePathBar(span),
      make("small", "", `at ${formatTime(span.from, 1e6)}`),
    ),
  );
  both.firstElementChild?.append(...buttons);
  const update = () => {
    buttons.forEach(
      (button, index) => (button.ariaPressed = String(slowest[index] === state.path)),
    );
    both.lastChild?.replaceWith(state.path ? makeAnswer(state.trace, state.path) : hint);
  };
  state.on("path", update, signal);
  update();
  return both;
}

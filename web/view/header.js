// The top of the page: what the trace is, what it lacks, the theme and the help.
import { makeFields } from "./details.js";
import { byId, make, makeButton } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";

/** @import { State } from "./state.js" */

const THEME_KEY = "weft theme";

/**
 * Each click goes to the next loss.
 * @param {State} state
 * @param {string} text
 */
function makeLossNotice(state, text) {
  const losses = state.losses.flatMap((lane) =>
    Array.from({ length: lane.end - lane.first }, (_, offset) => ({
      lane,
      index: lane.first + offset,
    })),
  );
  let next = 0;
  const goToNext = () => losses.length && state.goTo(losses[next++ % losses.length]);
  return makeButton("loss", goToNext, text);
}

/** @param {State} state */
function noticesOf(state) {
  const { lost, uncountedLosses, complete, grain, leftOut, folded, stacksCut } = state.trace.facts;
  const notices = [];
  if (lost || uncountedLosses) {
    const more = uncountedLosses ? " or more" : "";
    const amount = lost ? formatCount(lost, "event") + more : "Some events";
    notices.push(makeLossNotice(state, `${amount} lost while recording: see the red hatching.`));
  }
  if (!complete) notices.push(makeLossNotice(state, "The trace is damaged or cut short."));
  if (grain) {
    const text =
      `Summarised to fit: items shorter than ${formatDuration(grain)} are merged, and hatched up close. ` +
      "Counts and totals are exact, but a search sees only their names and errors. " +
      "For every event, use weft view --from T --to T.";
    notices.push(make("span", "", text));
  }
  if (folded)
    notices.push(
      make(
        "span",
        "",
        `${formatCount(folded, "short-lived thread")} share one track, without their states and counters.`,
      ),
    );
  if (leftOut)
    notices.push(
      make("span", "loss", `${formatCount(leftOut, "item")} had no room and are left out.`),
    );
  if (stacksCut) notices.push(make("span", "", "Some stacks had no room, and end in [more]."));
  return notices;
}

/** A browser may be set to refuse storage; the theme then lasts as long as the page. */
function openStorage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

/**
 * A theme is remembered if it differs from the system's.
 * @param {State} state
 */
function offerThemes(state) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const storage = openStorage();
  const { classList } = document.documentElement;
  /** @param {boolean} isDark */
  const choose = (isDark) => {
    classList.toggle("dark", isDark);
    byId("theme").textContent = isDark ? "Light" : "Dark";
    state.announce();
  };
  const recall = () => {
    const theme = storage?.getItem(THEME_KEY);
    choose(theme ? theme === "dark" : system.matches);
  };
  system.addEventListener("change", recall);
  byId("theme").addEventListener("click", () => {
    const isDark = !classList.contains("dark");
    choose(isDark);
    if (isDark === system.matches) storage?.removeItem(THEME_KEY);
    else storage?.setItem(THEME_KEY, isDark ? "dark" : "light");
  });
  recall();
}

/** @param {State} state */
export function showHeader(state) {
  const { title, from, to, events, attributes } = state.trace.facts;
  const target = attributes.find(([key]) => key === "target")?.[1];
  const names = title.replace(/(^|, )[^,]*\/(?=[^,])/g, "$1");
  document.title = `${names} – Weft`;
  Object.assign(byId("title"), { title, textContent: names });
  byId("facts").textContent = [formatDuration(to - from), formatCount(events, "event"), target]
    .filter(Boolean)
    .join(" · ");
  byId("notices").append(...noticesOf(state));
  byId("attributes").append(makeFields(attributes));
  const help = /** @type {HTMLDialogElement} */ (byId("help"));
  byId("show-help").addEventListener("click", () => help.showModal());
  help.addEventListener("click", (event) => event.target === help && help.close());
  offerThemes(state);
}

// Numbers as people read them.
import { fieldOf, isRate } from "./model.js";

/** @import { Track } from "./model.js" */

/** @param {number} number */
function threeDigits(number) {
  const size = Math.abs(number);
  return number.toFixed(size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

/** @param {number} nanoseconds */
export function formatDuration(nanoseconds) {
  if (nanoseconds < 999.5) return `${Math.round(nanoseconds)} ns`;
  if (nanoseconds < 999.5e3) return `${threeDigits(nanoseconds / 1e3)} µs`;
  if (nanoseconds < 999.5e6) return `${threeDigits(nanoseconds / 1e6)} ms`;
  return `${threeDigits(nanoseconds / 1e9)} s`;
}

/**
 * Seconds from the trace's start, as `weft print` shows them and `--from` takes them.
 * @param {number} nanoseconds
 * @param {number} [step] The least difference that must show.
 */
export function formatTime(nanoseconds, step = 1) {
  const digits = Math.min(Math.max(9 - Math.floor(Math.log10(step) + 1e-9), 0), 9);
  return `${(nanoseconds / 1e9).toFixed(digits)} s`;
}

/**
 * @param {number} count
 * @param {string} [thing] Gets an "s" in the plural.
 */
export function formatCount(count, thing) {
  const digits = count.toLocaleString("en");
  return thing ? `${digits} ${thing}${count === 1 ? "" : "s"}` : digits;
}

/** @param {number} share */
export function formatShare(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/**
 * @param {Track} counter
 * @param {number} value
 */
export function formatLevel(counter, value) {
  const unit = (fieldOf(counter.name, "unit") ?? "").replace(/^count$/, "");
  const per = isRate(counter) ? "/s" : "";
  if (unit === "ns" || unit === "nanoseconds")
    return per ? formatShare(value / 1e9) : formatDuration(value);
  if (unit === "bytes") {
    const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(value), 1)) / 10), 4);
    const size = power ? threeDigits(value / 1024 ** power) : Math.round(value);
    return `${size} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}${per}`;
  }
  const digits = Math.abs(value) < 1000 ? +value.toPrecision(4) : formatCount(Math.round(value));
  return `${digits}${unit ? " " : ""}${unit}${per}`;
}

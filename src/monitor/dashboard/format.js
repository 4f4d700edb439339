// Words for figures. The page and the command line share them, so this file is plain JavaScript.

const UNITS = ["B", "kB", "MB", "GB", "TB"];

/** @param {number} count */
export function compact(count) {
  return count.toLocaleString("en", { notation: "compact" });
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(UNITS.length - 1, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  const value = count / 1024 ** power;
  return `${value.toFixed(power > 0 && value < 10 ? 1 : 0)} ${UNITS[power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 0))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86_400)} d`;
}

/**
 * @param {number} time in milliseconds since 1970
 * @param {number} now
 */
export function relative(time, now) {
  const seconds = Math.round((time - now) / 1000);
  if (seconds === 0) return "now";
  return seconds < 0 ? `${duration(-seconds)} ago` : `in ${duration(seconds)}`;
}

/** @param {{ phase: string, repairing?: boolean, load?: { progress: number } }} table */
export function stateOf({ phase, repairing, load }) {
  if (load) return `loading ${Math.floor(100 * load.progress)}%`;
  if (phase === "new") return "waiting";
  return repairing ? "repairing" : phase;
}

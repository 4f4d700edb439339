import type { Measurement } from "./case.ts";

function median(values: number[]): number {
  const ordered = values.toSorted((a, b) => a - b);
  const middle = (ordered.length - 1) / 2;
  return (ordered[Math.floor(middle)] + ordered[Math.ceil(middle)]) / 2;
}

/** One line for one measurement, given its result in each run. */
export function summarize(runs: Measurement[]): string {
  const [{ what, rows, beside, note }] = runs;
  const seconds = median(runs.map((run) => run.seconds));
  const peak = Math.max(...runs.map((run) => run.peakBytes ?? 0));
  const parts = [
    what.padEnd(24),
    `${seconds.toFixed(2)} s`.padStart(8),
    `${Math.round(rows / seconds).toLocaleString("en")} rows/s`.padStart(17),
    (peak ? `${Math.round(peak / 2 ** 20)} MiB peak` : "").padStart(14),
  ];
  if (beside) {
    const theirs = runs.map((run) => run.beside?.seconds ?? Number.NaN);
    const ratios = runs.map((run, index) => theirs[index] / run.seconds);
    const range =
      runs.length > 1 ? ` (${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)})` : "";
    parts.push(
      `${median(ratios).toFixed(2)}x${range} the speed of ${beside.what}, ${median(theirs).toFixed(2)} s`,
    );
  }
  return `  ${parts.join("  ")}${note ? `; ${note}` : ""}`;
}

import type { Status } from "../engine/status.ts";
import type { Log } from "../model/connector.ts";
import { showTransient } from "./log.ts";

const BAR_WIDTH = 20;

/** Reports on loads until the returned function is called: as a bar on a terminal, else in the log. */
export function showProgress(status: () => Status, log: Log, json: boolean | undefined): () => void {
  const terminal = process.stderr.isTTY && !json;
  /** Where each table of the present wave of loads stood when it was first seen, and where it stands. */
  const wave = new Map<string, { first: Point; last: Point }>();
  let since = Date.now();
  const timer = setInterval(
    () => {
      const loading = status().tables.filter(({ load }) => load);
      if (loading.length === 0) {
        if (terminal && wave.size > 0) showTransient("");
        wave.clear();
        since = Date.now();
        return;
      }
      for (const entry of wave.values()) entry.last = { ...entry.last, progress: 1 };
      for (const { id, load } of loading) {
        const last = load as Point;
        wave.set(id, {
          first: wave.get(id)?.first ?? (last.rows > 0 && wave.size === 0 && terminal ? last : START),
          last,
        });
      }
      const seconds = (Date.now() - since) / 1000;
      const sum = (measure: (first: Point, last: Point) => number) =>
        [...wave.values()].reduce((total, { first, last }) => total + measure(first, last), 0);
      // Tables weigh as much as the rows that they look like having.
      const weight = (point: Point) => (point.progress > 0 ? point.rows / point.progress : 0) + 1;
      const share = sum((_, last) => weight(last) * last.progress) / sum((_, last) => weight(last));
      const gained =
        sum((first, last) => weight(last) * (last.progress - first.progress)) /
        sum((_, last) => weight(last));
      const rows = sum((_, last) => last.rows);
      const rowsPerSecond = Math.round(sum((first, last) => last.rows - first.rows) / seconds);
      const secondsLeft = gained > 0 ? Math.ceil(((1 - share) * seconds) / gained) : undefined;
      const percent = Math.floor(100 * share);
      const what = loading.length === 1 ? loading[0].id : `${loading.length} tables`;
      if (!terminal) return log.info({ percent, rows, rowsPerSecond, secondsLeft }, `loading ${what}`);
      const bar = "█".repeat(Math.floor(BAR_WIDTH * share)).padEnd(BAR_WIDTH, "░");
      const left = secondsLeft === undefined ? "" : `, ${duration(secondsLeft)} left`;
      showTransient(`${bar} ${percent}% ${compact(rows)} rows, ${compact(rowsPerSecond)}/s${left}  ${what}`);
    },
    terminal ? 200 : 5000,
  );
  return () => {
    clearInterval(timer);
    if (terminal) showTransient("");
  };
}

interface Point {
  progress: number;
  rows: number;
}

const START: Point = { progress: 0, rows: 0 };

const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

export function duration(seconds: number): string {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

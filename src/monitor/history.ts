import { setTimeout as sleep } from "node:timers/promises";
import type { Reporter } from "../engine/report.ts";
import type { Report } from "../engine/status.ts";

const PAUSE_MILLISECONDS = 2000;
const SPAN_MILLISECONDS = 10 * 60_000;
const VIEWED_MILLISECONDS = 10_000;

/** Rates are rows a second, over all tables. */
export interface Point {
  at: number;
  lagSeconds?: number;
  loaded: number;
  kept: number;
  skipped: number;
}

/** Takes reports at a steady pace, so that the databases' load does not grow with the number of viewers. */
export class History {
  readonly points: Point[] = [];
  private latest?: { at: number; report: Report };
  private viewedAt = 0;

  async record(reporter: Reporter, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.add(
        await reporter.report(Date.now() < this.viewedAt + VIEWED_MILLISECONDS ? "sparingly" : "never"),
      );
      await sleep(PAUSE_MILLISECONDS, undefined, { signal }).catch(() => {});
    }
  }

  get report(): Report | undefined {
    return this.latest?.report;
  }

  /** Rows are counted only while someone looks at them. */
  viewed(): void {
    this.viewedAt = Date.now();
  }

  private add(report: Report): void {
    const at = Date.now();
    const before = this.latest;
    this.latest = { at, report };
    if (!before) return;
    const rate = (count: "loaded" | "kept" | "skipped") => {
      const total = ({ tables }: Report) =>
        tables.reduce((sum, { counts }) => sum + (counts?.[count] ?? 0), 0);
      return Math.max(0, (1000 * (total(report) - total(before.report))) / (at - before.at));
    };
    this.points.push({
      at,
      lagSeconds: report.lagSeconds,
      loaded: rate("loaded"),
      kept: rate("kept"),
      skipped: rate("skipped"),
    });
    while (this.points[0].at < at - SPAN_MILLISECONDS) this.points.shift();
  }
}

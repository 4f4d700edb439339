import type { Status } from "../engine/status.ts";
import type { Log } from "../model/connector.ts";
import { compact, duration } from "../monitor/dashboard/format.js";
import { showTransient } from "./log.ts";

const BAR_WIDTH = 20;

interface Reading {
  at: number;
  /** Of all the work, from 0 to 1. */
  share: number;
  rows: number;
}

/** Reports on loads until the returned function is called: as a bar on a terminal, else in the log. */
export function showProgress(status: () => Status, log: Log, json: boolean | undefined): () => void {
  const terminal = process.stderr.isTTY && !json;
  /** The size of each table that has been loading since the last time that none was. */
  const wave = new Map<string, number>();
  let first: Reading | undefined;
  const show = () => {
    const { tables } = status();
    const loading = tables.filter(({ load }) => load);
    if (loading.length === 0) {
      if (terminal && first) showTransient("");
      wave.clear();
      first = undefined;
      return;
    }
    for (const { id, load } of loading) wave.set(id, load?.estimatedRows || 1);
    const unread = sum(loading.map(({ id, load }) => (wave.get(id) ?? 0) * (1 - (load?.progress ?? 0))));
    const share = 1 - unread / sum([...wave.values()]);
    const now = { at: Date.now(), share, rows: sum(tables.map(({ counts }) => counts?.loaded ?? 0)) };
    first ??= now;
    const figures = { percent: Math.floor(100 * share), rows: now.rows, ...pace(first, now) };
    const what = loading.length === 1 ? loading[0].id : `${loading.length} tables`;
    if (!terminal) return log.info(figures, `loading ${what}`);
    const bar = "█".repeat(Math.floor(BAR_WIDTH * share)).padEnd(BAR_WIDTH, "░");
    const speed = !figures.secondsLeft
      ? ""
      : `, ${compact(figures.rowsPerSecond)}/s, ${duration(figures.secondsLeft)} left`;
    showTransient(`${bar} ${figures.percent}% ${compact(now.rows)} rows${speed}  ${what}`);
  };
  const timer = setInterval(show, terminal ? 200 : 5000);
  return () => {
    clearInterval(timer);
    if (terminal) showTransient("");
  };
}

function pace(first: Reading, now: Reading) {
  if (now.share <= first.share) return {};
  const seconds = (now.at - first.at) / 1000;
  return {
    rowsPerSecond: Math.round((now.rows - first.rows) / seconds),
    secondsLeft: Math.ceil((seconds * (1 - now.share)) / (now.share - first.share)),
  };
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}

import { pino } from "pino";
import type { Log } from "../model/connector.ts";
import { printable } from "./output.ts";

const CLEAR_LINE = "\r\x1b[K";

/** Lines for people on a terminal, and JSON lines elsewhere. Both go to stderr. */
export function createLog(options: { json?: boolean; level?: "info" | "warn" }): Log {
  const settings = {
    level: process.env.ROWSIFT_DEBUG ? "debug" : (options.level ?? "info"),
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  if (options.json || !process.stderr.isTTY) return pino(settings, process.stderr);
  return pino(settings, {
    write(line) {
      const { level, time, msg, table, remedy, ...rest } = JSON.parse(line) as Record<string, string>;
      const details = Object.entries(rest).map(([name, value]) => ` ${name}=${value}`);
      const words = `${level === "info" ? "" : `${level}: `}${table ? `${table}: ` : ""}${msg}${details.join("")}`;
      const clock = new Date(time).toTimeString().slice(0, 8);
      process.stderr.write(
        `${CLEAR_LINE}${clock} ${printable(words)}\n${remedy ? `         ${printable(remedy)}\n` : ""}`,
      );
    },
  });
}

/** Replaces the terminal's last line. A log line takes its place. */
export function showTransient(text: string): void {
  process.stderr.write(CLEAR_LINE + printable(text).slice(0, (process.stderr.columns || 80) - 1));
}

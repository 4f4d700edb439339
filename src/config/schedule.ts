import { Cron } from "croner";
import { configError } from "../filter/rule-set.ts";
import type { Locate } from "../filter/validate.ts";
import { continuously, type MergeSchedule } from "../model/schedule.ts";
import type { Settings } from "./schema.ts";

const UNITS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
/** How late a merge that is due at an instant may start. Later changes wait for the next instant. */
const LATE_MILLISECONDS = 5 * 60_000;
const AMOUNT = /(\d{1,12}(?:\.\d{1,6})?) ?(ms|[smhdw]) ?/g;

/** Reads `15m` or `1h30m` as milliseconds. */
export function parseDuration(text: string, origin: string): number {
  if (text === "0") return 0;
  if (text.replace(AMOUNT, "") !== "") {
    throw configError(origin, `"${text}" is not a length of time.`, "Write it as 30s, 15m, 12h, 7d or 2w.");
  }
  const parts = [...text.matchAll(AMOUNT)].map(([, amount, unit]) => Number(amount) * UNITS[unit]);
  return Math.round(parts.reduce((sum, part) => sum + part));
}

export function mergeSchedule(merge: Settings["merge"], locate: Locate): MergeSchedule {
  if (merge === "continuously") return continuously;
  const { every, schedule, timezone } = merge;
  if (every && !schedule && !timezone) {
    const interval = parseDuration(every, locate(["merge", "every"]));
    return { next: (last) => last + interval };
  }
  if (!schedule || every) {
    throw configError(
      locate(["merge"]),
      "merge takes either every or schedule.",
      "Give one; timezone goes with schedule.",
    );
  }
  try {
    new Intl.DateTimeFormat("en", { timeZone: timezone });
  } catch {
    throw configError(
      locate(["merge", "timezone"]),
      `"${timezone}" is not a time zone.`,
      "Use an IANA name, such as UTC or Europe/Paris.",
    );
  }
  return cronSchedule(schedule, timezone ?? "UTC", locate(["merge", "schedule"]));
}

function cronSchedule(schedule: string, timezone: string, origin: string): MergeSchedule {
  const refuse = (reason: string) =>
    configError(
      origin,
      `the schedule "${schedule}" ${reason}.`,
      'Write five cron fields, as in "0 * * * *", or six of Quartz, as in "* 0 * * * ?".',
    );
  const fields = schedule.trim().split(/\s+/);
  const quartz = fields.length > 5;
  // croner would take text with a colon for a single date.
  if (schedule.includes(":")) throw refuse("is not a cron expression");
  // Quartz lets a range of hours run past midnight.
  if (quartz) {
    fields[2] = fields[2].replace(/\b(\d+)-(\d+)(?=,|$)/g, (range, from, to) =>
      Number(from) > Number(to) ? `${from}-23,0-${to}` : range,
    );
  }
  let cron: Cron;
  try {
    // Quartz counts weekdays from Sunday as 1, and writes steps as 0/5.
    cron = new Cron(fields.join(" ").replaceAll("?", "*"), {
      timezone,
      alternativeWeekdays: quartz,
      sloppyRanges: true,
    });
  } catch (error) {
    throw refuse(`is not valid (${(error as Error).message.replace("CronPattern: ", "")})`);
  }
  if (!cron.nextRun()) throw refuse("never comes round");

  // The engine asks after every batch, and working in a time zone is slow.
  let known = { from: 0, next: 0 };
  const after = (from: number): number => {
    if (from < known.from || from >= known.next) {
      known = { from, next: cron.nextRun(new Date(from))?.getTime() ?? Infinity };
    }
    return known.next;
  };
  const isWindow = quartz && /^\*$|^\d+-\d+$/.test(fields[0]);
  if (isWindow) return { next: (last, now) => Math.max(last, after(now - 1000)) };
  return { next: (last, now) => after(Math.max(last, now - LATE_MILLISECONDS)) };
}

/** A date or timestamp as it was written, in the ISO order. */
export interface TimeLiteral {
  /** Whole seconds since 1970 on the literal's own clock. */
  seconds: number;
  /** The digits after the point, without trailing zeros. */
  fraction: string;
  hasTime: boolean;
  /** Seconds east of UTC, if it says. */
  offset?: number;
}

const DAY = 86_400;
const DATE = String.raw`(?<year>\d{4,5})(?<dash>[-/])(?<month>\d\d?)\k<dash>(?<day>\d\d?)`;
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d)(?:\.(?<fraction>\d{1,6}))?)?`;
const ZONE = String.raw`(?<zone>Z|UTC|(?<sign>[-+])(?<zoneHour>0\d|1[0-5])(?::?(?<zoneMinute>[0-5]\d))?)`;
const TIMESTAMP = new RegExp(`^${DATE}(?:[ T]${CLOCK}(?: ?${ZONE})?)?(?<bc> BC)?$`, "i");
const TIME = new RegExp(`^${CLOCK}$`);

/** Undefined for other spellings and for days that do not exist, which the source must judge. */
export function readTimeLiteral(text: string): TimeLiteral | undefined {
  const found = TIMESTAMP.exec(text)?.groups;
  if (!found) return undefined;
  const number = (name: string) => Number(found[name] ?? 0);
  const date = new Date(0);
  date.setUTCFullYear(found.bc ? 1 - number("year") : number("year"), number("month") - 1, number("day"));
  const exists = number("year") > 0 && date.getUTCMonth() === number("month") - 1 && number("hour") < 24;
  if (!exists) return undefined;

  const east = (found.sign === "-" ? -1 : 1) * (number("zoneHour") * 3600 + number("zoneMinute") * 60);
  return {
    seconds: date.getTime() / 1000 + number("hour") * 3600 + number("minute") * 60 + number("second"),
    fraction: withoutTrailingZeros(found.fraction),
    hasTime: found.hour !== undefined,
    offset: found.zone ? east : undefined,
  };
}

/** The canonical form of a time of day, if it is spelled plainly. */
export function canonicalClock(text: string): string | undefined {
  const found = TIME.exec(text)?.groups;
  if (!found) return undefined;
  const clock = `${found.hour.padStart(2, "0")}:${found.minute}:${found.second ?? "00"}`;
  const canonical = clock + decimals(withoutTrailingZeros(found.fraction));
  return canonical <= "24:00:00" ? canonical : undefined;
}

/** The canonical form of a literal, moved to UTC by its offset. */
export function canonicalTime(time: TimeLiteral, kind: "date" | "timestamp" | "timestamptz"): string {
  const date = new Date((time.seconds - (time.offset ?? 0)) * 1000);
  const year = date.getUTCFullYear();
  const [monthAndDay, clock] = date.toISOString().slice(-19, -5).split("T");
  let text = `${String(year > 0 ? year : 1 - year).padStart(4, "0")}-${monthAndDay}`;
  if (kind !== "date") text += ` ${clock}${decimals(time.fraction)}`;
  if (kind === "timestamptz") text += "+00";
  return year > 0 ? text : `${text} BC`;
}

/**
 * Finds the offset of a local time in a named zone, as PostgreSQL does: a time that the clocks skip
 * takes the offset before the change, and one that they repeat takes the offset after it.
 * Undefined if the zone is unknown here, and before 1970, where zone databases disagree.
 */
export function offsetFinder(timeZone: string): (localSeconds: number) => number | undefined {
  const format = zoneFormat(timeZone);
  if (!format) return () => undefined;
  const offsetAt = (seconds: number) => {
    const [, sign, ...fields] =
      /GMT(?:([-+])(\d+):(\d+)(?::(\d+))?)?/.exec(format.format(seconds * 1000)) ?? [];
    return (sign === "-" ? -1 : 1) * fields.reduce((sum, field) => sum * 60 + Number(field ?? 0), 0);
  };
  return (local) => {
    if (local < DAY) return undefined;
    const after = offsetAt(local + DAY);
    return offsetAt(local - after) === after ? after : offsetAt(local - DAY);
  };
}

function zoneFormat(timeZone: string): Intl.DateTimeFormat | undefined {
  // To PostgreSQL a zone called +03:00 lies west of Greenwich, and to JavaScript east.
  if (!/^[a-z]/i.test(timeZone)) return undefined;
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    return undefined;
  }
}

const withoutTrailingZeros = (digits = "") => digits.replace(/0+$/, "");
const decimals = (fraction: string) => (fraction ? `.${fraction}` : "");

import type { LogicalType } from "../../model/types.ts";

type Temporal = LogicalType & { kind: "date" | "time" | "timestamp" | "timestamptz" };

const CLOCK = "((?:[01]\\d|2[0-3]):[0-5]\\d:[0-5]\\d|24:00:00(?!\\.))(?:\\.(\\d{1,9}))?";
const TIME = new RegExp(`^${CLOCK}$`);
const MOMENT = new RegExp(`^(\\d{4,6})-(\\d\\d)-(\\d\\d)(?:[ T](?!24)${CLOCK}(?:\\+00(?::00)?|Z)?)?( BC)?$`);

/** A time without a zone is taken to be in UTC. Nothing is rounded or cut off. */
export function toTemporal(text: string, type: Temporal): string | undefined {
  if (type.kind === "time") {
    const match = TIME.exec(text);
    return match ? clockText(match[1], match[2], type.precision) : undefined;
  }
  if (text === "infinity" || text === "-infinity") return text;
  const match = MOMENT.exec(text);
  if (!match) return undefined;
  const [, year, month, day, clock = "00:00:00", fraction, era = ""] = match;
  if (!inCalendar(Number(year), Number(month), Number(day), era !== "")) return undefined;
  const date = `${year}-${month}-${day}`;
  if (type.kind === "date") return clockText(clock, fraction, 0) === "00:00:00" ? date + era : undefined;
  const time = clockText(clock, fraction, type.precision);
  return time && `${date} ${time}${type.kind === "timestamptz" ? "+00" : ""}${era}`;
}

function clockText(clock: string, fraction = "", precision = 6): string | undefined {
  const decimals = fraction.replace(/0+$/, "");
  if (decimals.length > precision) return undefined;
  return decimals === "" ? clock : `${clock}.${decimals}`;
}

function inCalendar(year: number, month: number, day: number, beforeChrist: boolean): boolean {
  const counted = beforeChrist ? year - 1 : year;
  const leap = counted % 4 === 0 && (counted % 100 !== 0 || counted % 400 === 0);
  const days = [31, leap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1];
  return year > 0 && day >= 1 && day <= days;
}

import type { LogicalType } from "../../model/types.ts";
import {
  bytesComparer,
  type Comparer,
  calendarComparer,
  decimalComparer,
  floatComparer,
  integerComparer,
  paddedComparer,
  roundsEitherWay,
} from "./comparers.ts";
import { canonicalClock, canonicalTime, readTimeLiteral } from "./time-literal.ts";
import { type Expr, type Family, operandsOf, ungroup } from "./tree.ts";

/** A literal, read as the source reads it beside a column of some type. */
export interface Constant {
  /** In the type's canonical form. */
  text: string;
  compare: Comparer;
}

const DECIMAL = /^([-+]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([-+]?\d{1,3}))?$/i;
const NOT_FINITE = /^(NaN|-?Infinity)$/;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
/** Past this many digits, MySQL may compare as floats or round. */
const PORTABLE_DIGITS = 28;

/**
 * Undefined unless the comparison in process is sure to be the source's.
 * `inList` is for IN with several items, which PostgreSQL first converts to the column's type.
 */
export function constantFor(
  type: LogicalType,
  operand: Expr,
  family: Family,
  inList = false,
): Constant | undefined {
  const literal = ungroup(operand);
  const made = (text: string | undefined, comparer: (text: string) => Comparer) =>
    text === undefined ? undefined : { text, compare: comparer(text) };
  const quoted = literal.kind === "text" && !literal.national ? literal.text : undefined;
  const postgres = family === "postgres";

  switch (type.kind) {
    case "integer":
      // MySQL can find -1 equal to the largest unsigned value in a list.
      if (type.unsigned && inList && literal.text[0] === "-") return undefined;
      return made(decimalText(literal, family), integerComparer);
    case "decimal":
      return made(decimalText(literal, family), decimalComparer);
    case "float":
      return postgres ? floatConstant(literal, type.bits, inList) : undefined;
    case "boolean":
      return made(booleanText(literal, family), bytesComparer);
    case "text":
      if (postgres) return made(quoted, type.padded ? paddedComparer : bytesComparer);
      // MySQL strips a char's padding.
      return type.padded ? undefined : made(quoted, bytesComparer);
    case "uuid":
      return made(quoted && UUID.test(quoted) ? quoted.toLowerCase() : undefined, bytesComparer);
    case "time":
      return postgres ? made(canonicalClock(timeText(literal, "time") ?? ""), bytesComparer) : undefined;
    case "date":
    case "timestamp":
    case "timestamptz":
      return made(calendarText(literal, type.kind, family), calendarComparer);
    default:
      return undefined;
  }
}

export function isDecimal(text: string): boolean {
  return DECIMAL.test(text);
}

function decimalText({ kind, text }: Expr, family: Family): string | undefined {
  if (family === "postgres") {
    if (kind === "text" && NOT_FINITE.test(text)) return text;
    return kind === "number" || kind === "text" ? plainDecimal(text) : undefined;
  }
  if (kind === "boolean" && family === "mysql") return text === "true" ? "1" : "0";
  // With an exponent it is a float.
  const exact = kind === "number" && text.length <= PORTABLE_DIGITS && !/e/i.test(text);
  return exact ? plainDecimal(text) : undefined;
}

/** Without an exponent or a needless zero. */
function plainDecimal(text: string): string | undefined {
  const found = DECIMAL.exec(text);
  if (!found) return undefined;
  const [, sign, whole, fraction = "", exponent = "0"] = found;
  const shift = Number(exponent);
  const zeros = "0".repeat(Math.abs(shift));
  const digits = zeros + whole + fraction + zeros;
  const point = zeros.length + whole.length + shift;
  let end = digits.length;
  while (end > point && digits[end - 1] === "0") end--;
  const before = digits.slice(0, point).replace(/^0+/, "") || "0";
  const magnitude = end > point ? `${before}.${digits.slice(point, end)}` : before;
  return sign === "-" && magnitude !== "0" ? `-${magnitude}` : magnitude;
}

function floatConstant({ kind, text }: Expr, bits: 32 | 64, inList: boolean): Constant | undefined {
  if ((kind !== "number" && kind !== "text") || !(isDecimal(text) || NOT_FINITE.test(text))) return undefined;
  let value = Number(text);
  if (bits === 32 && (kind === "text" || inList)) {
    if (roundsEitherWay(value)) return undefined;
    value = Math.fround(value);
  }
  return { text: String(value), compare: floatComparer(value, bits) };
}

function booleanText({ kind, text }: Expr, family: Family): string | undefined {
  const spelled = family === "postgres" ? kind === "boolean" || kind === "text" : kind === "number";
  if (!spelled) return undefined;
  if (/^(t|true|1)$/i.test(text)) return "t";
  return /^(f|false|0)$/i.test(text) ? "f" : undefined;
}

/** The text of a string, or of one that is cast to this type with no size that would round it. */
function timeText(literal: Expr, type: string): string | undefined {
  if (literal.kind === "text") return literal.text;
  if (literal.kind !== "cast" || literal.text !== type) return undefined;
  const [inner] = operandsOf(literal);
  const sized = literal.parts.some((part) => typeof part === "string" && /^\(\d/.test(part));
  return inner?.kind === "text" && !sized ? inner.text : undefined;
}

function calendarText(
  literal: Expr,
  kind: "date" | "timestamp" | "timestamptz",
  family: Family,
): string | undefined {
  const asDate = literal.kind === "cast" && literal.text === "date";
  const text = timeText(literal, asDate ? "date" : kind);
  if (text === undefined) return undefined;
  if (family === "postgres" && /^-?infinity$/i.test(text)) return text.toLowerCase();
  // MySQL may round a literal's decimals to the column's, and knows no BC.
  if (family !== "postgres" && !/^[1-9]\d{3}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?$/.test(text)) return undefined;

  const time = readTimeLiteral(text);
  if (!time || (time.hasTime && (asDate || kind === "date"))) return undefined;
  if (time.offset !== undefined && kind !== "timestamptz") return undefined;
  return canonicalTime(time, kind);
}

import type { LogicalType } from "../../model/types.ts";

/** As many digits as PostgreSQL's numeric has before its point. */
const MAX_DIGITS = 131_072;
const NOT_FINITE = /^(?:NaN|-?Infinity)$/;

/** A number as `0.digits` times ten to the `point`. Zero has no digits. */
interface Digits {
  sign: string;
  digits: string;
  point: number;
  /** How many decimals were written, trailing zeros included. */
  decimals: number;
}

function parse(text: string): Digits | undefined {
  const match = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,5}))?$/.exec(text);
  if (!match) return undefined;
  const [, sign, whole, fraction = "", exponent = "0"] = match;
  const all = whole + fraction;
  if (all === "" || all.length > MAX_DIGITS) return undefined;
  const decimals = Math.max(0, fraction.length - Number(exponent));
  const first = all.search(/[1-9]/);
  if (first < 0) return { sign: "", digits: "", point: 0, decimals };
  let end = all.length;
  while (all[end - 1] === "0") end--;
  const point = whole.length - first + Number(exponent);
  return { sign: sign === "-" ? sign : "", digits: all.slice(first, end), point, decimals };
}

/** Writes exactly `scale` decimals, or nothing if that would drop a digit. */
function fixed({ sign, digits, point }: Digits, scale: number): string | undefined {
  if (digits !== "" && digits.length - point > scale) return undefined;
  const whole = point > 0 ? digits.slice(0, point).padEnd(point, "0") : "0";
  if (scale <= 0) return sign + whole;
  const fraction = point < 0 ? "0".repeat(-point) + digits : digits.slice(point);
  return `${sign}${whole}.${fraction.padEnd(scale, "0")}`;
}

export function integerRange({ bits, unsigned }: LogicalType & { kind: "integer" }): [bigint, bigint] {
  const count = 1n << BigInt(bits);
  return unsigned ? [0n, count - 1n] : [-count / 2n, count / 2n - 1n];
}

export function toInteger(text: string, [least, most]: [bigint, bigint]): string | undefined {
  const number = parse(text);
  const whole = number && number.point <= 20 ? fixed(number, 0) : undefined;
  return whole !== undefined && BigInt(whole) >= least && BigInt(whole) <= most ? whole : undefined;
}

export function toDecimal(text: string, { precision, scale = 0 }: LogicalType & { kind: "decimal" }) {
  if (NOT_FINITE.test(text)) return precision === undefined || text === "NaN" ? text : undefined;
  const number = parse(text);
  if (!number) return undefined;
  if (precision === undefined) return fixed(number, number.decimals);
  return number.point <= precision - scale ? fixed(number, scale) : undefined;
}

/** A number fits if the nearest float prints as the same digits. The float only checks; it is not the result. */
export function toFloat(text: string, bits: 32 | 64): string | undefined {
  if (NOT_FINITE.test(text) || text === "-0") return text;
  const number = parse(text);
  if (!number) return undefined;
  const { sign, digits, point } = number;
  const printed = parse(bits === 64 ? String(Number(text)) : shortestSingle(Math.fround(Number(text))));
  if (printed?.digits !== digits || printed.point !== point) return undefined;

  const exponent = point - 1;
  if (exponent >= -4 && exponent < (bits === 64 ? 15 : 6))
    return fixed(number, Math.max(0, digits.length - point));
  const mantissa = digits.length > 1 ? `${digits[0]}.${digits.slice(1)}` : digits;
  return `${sign}${mantissa}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
}

function shortestSingle(single: number): string {
  let digits = 1;
  while (digits < 9 && Math.fround(Number(single.toPrecision(digits))) !== single) digits++;
  return single.toPrecision(digits);
}

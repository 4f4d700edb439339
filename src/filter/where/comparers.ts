import { emptySlots, hashBytes } from "./hash.ts";

/**
 * Compares the canonical text `bytes[start..end)` with a constant: -1, 0 or 1 as the value is
 * below, equal or above. Or `ABSTAIN`, to leave this value to the source.
 */
export type Comparer = (bytes: Buffer, start: number, end: number) => number;
export const ABSTAIN = 2;

const SPACE = 0x20;
const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const NINE = 0x39;
const UPPER_C = 0x43;
const UPPER_N = 0x4e;
const LOWER_Y = 0x79;

/** Compares `bytes[start..end)` with `constant[from..to)`. */
function compareBytes(
  bytes: Buffer,
  start: number,
  end: number,
  constant: Buffer,
  from: number,
  to: number,
): number {
  let at = start;
  let other = from;
  for (; at < end && other < to; at++, other++) {
    if (bytes[at] !== constant[other]) return bytes[at] < constant[other] ? -1 : 1;
  }
  return at < end ? 1 : other < to ? -1 : 0;
}

export function bytesComparer(text: string): Comparer {
  const constant = Buffer.from(text);
  const { length } = constant;
  return (bytes, start, end) => compareBytes(bytes, start, end, constant, 0, length);
}

/** Ignores trailing spaces on both sides. */
export function paddedComparer(text: string): Comparer {
  const constant = Buffer.from(text);
  const length = trimmedEnd(constant, 0, constant.length);
  return (bytes, start, end) =>
    compareBytes(bytes, start, trimmedEnd(bytes, start, end), constant, 0, length);
}

function trimmedEnd(bytes: Buffer, start: number, end: number): number {
  let at = end;
  while (at > start && bytes[at - 1] === SPACE) at--;
  return at;
}

/** -Infinity, negative, zero or positive, Infinity, NaN: PostgreSQL's order. */
function numberRank(bytes: Buffer, start: number): number {
  const first = bytes[start];
  if (first === MINUS) return bytes[start + 1] > NINE ? -2 : -1;
  return first <= NINE ? 1 : first === UPPER_N ? 3 : 2;
}

/** For integers and decimals of any size. The constant has no needless zero, and is not -0. */
export function decimalComparer(text: string): Comparer {
  const rank = numberRank(Buffer.from(text), 0);
  const digits = Buffer.from(text.replace("-", ""));
  const { length } = digits;
  const wholeLength = digits.includes(POINT) ? digits.indexOf(POINT) : length;
  return (bytes, start, end) => {
    const sign = numberRank(bytes, start);
    if (sign !== rank) return sign < rank ? -1 : 1;
    if (sign !== 1 && sign !== -1) return 0;

    const first = sign < 0 ? start + 1 : start;
    let point = first;
    while (point < end && bytes[point] !== POINT) point++;
    if (point - first !== wholeLength) return point - first < wholeLength ? -sign : sign;

    let at = first;
    for (let other = 0; other < length; at++, other++) {
      if (at === end || bytes[at] < digits[other]) return -sign;
      if (bytes[at] > digits[other]) return sign;
    }
    for (; at < end; at++) if (bytes[at] > ZERO) return sign;
    return 0;
  };
}

/** For values that are all integers, whose length mostly decides. */
export function integerComparer(text: string): Comparer {
  if (!/^-?\d+$/.test(text)) return decimalComparer(text);
  const constant = Buffer.from(text);
  const { length } = constant;
  const sign = constant[0] === MINUS ? -1 : 1;
  return (bytes, start, end) => {
    if ((bytes[start] === MINUS ? -1 : 1) !== sign) return -sign;
    if (end - start !== length) return end - start < length ? -sign : sign;
    const order = compareBytes(bytes, start, end, constant, 0, length);
    return sign > 0 ? order : 0 - order;
  };
}

/** -infinity, BC, AD, infinity. */
function eraOf(bytes: Buffer, start: number, end: number): number {
  const last = bytes[end - 1];
  if (last === LOWER_Y) return bytes[start] === MINUS ? -2 : 2;
  return last === UPPER_C ? -1 : 1;
}

/**
 * For dates and timestamps. Past the year their text sorts as they do, since the plus of `+00` and
 * the space of ` BC` come before the point and the digits.
 */
export function calendarComparer(text: string): Comparer {
  const constant = Buffer.from(text);
  const { length } = constant;
  const constantEra = eraOf(constant, 0, length);
  const yearLength = constant.indexOf(MINUS);
  const ordinary = constantEra === 1 && yearLength === 4;
  return (bytes, start, end) => {
    if (ordinary && bytes[start + 4] === MINUS && bytes[end - 1] <= NINE) {
      return compareBytes(bytes, start, end, constant, 0, length);
    }
    const era = eraOf(bytes, start, end);
    if (era !== constantEra) return era < constantEra ? -1 : 1;
    if (era !== 1 && era !== -1) return 0;

    let dash = start + 4;
    while (dash < end && bytes[dash] !== MINUS) dash++;
    if (dash - start !== yearLength) return dash - start < yearLength ? -era : era;
    const byYear = compareBytes(bytes, start, dash, constant, 0, yearLength);
    if (byYear !== 0) return era > 0 ? byYear : 0 - byYear;
    return compareBytes(bytes, dash, end, constant, yearLength, length);
  };
}

const POWERS_OF_TEN = Float64Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));

/** The constant is a double. A 32-bit value is widened to meet it, as in SQL. */
export function floatComparer(constant: number, bits: 32 | 64): Comparer {
  const margin = Math.abs(constant) * (bits === 32 ? 1e-6 : 1e-13);
  return (bytes, start, end) => {
    const sign = bytes[start] === MINUS ? -1 : 1;
    let value = Number.NaN;
    if (isPositional(bytes, start, end)) {
      let at = sign < 0 ? start + 1 : start;
      let digits = 0;
      for (; at < end && bytes[at] !== POINT; at++) digits = digits * 10 + (bytes[at] - ZERO);
      if (Math.abs(sign * digits - constant) > 1 + margin) return sign * digits < constant ? -1 : 1;

      let decimals = 0;
      for (at++; at < end && decimals < 15; at++, decimals++) digits = digits * 10 + (bytes[at] - ZERO);
      const near = (sign * digits) / POWERS_OF_TEN[decimals];
      if (Math.abs(near - constant) > 1e-15 + margin) return near < constant ? -1 : 1;
      // A quotient of two exact doubles is rounded correctly.
      if (at >= end && digits <= Number.MAX_SAFE_INTEGER) value = near;
    }
    if (Number.isNaN(value)) value = Number(bytes.toString("latin1", start, end));
    if (bits === 32) {
      if (roundsEitherWay(value)) return ABSTAIN;
      value = Math.fround(value);
    }
    if (Number.isNaN(value)) return Number.isNaN(constant) ? 0 : 1;
    return value > constant ? 1 : value === constant ? 0 : -1;
  };
}

/** False for NaN, Infinity and a number with an exponent, all of which have a letter near their end. */
function isPositional(bytes: Buffer, start: number, end: number): boolean {
  for (let at = Math.max(start, end - 5); at < end; at++) if (bytes[at] > NINE) return false;
  return true;
}

/** A double halfway between two 32-bit floats no longer tells which of them its text was nearer to. */
export function roundsEitherWay(value: number): boolean {
  const rounded = Math.fround(value);
  if (rounded === value || !Number.isFinite(rounded)) return false;
  const mirrored = 2 * value - rounded;
  return Math.fround(mirrored) === mirrored;
}

/** 0 if the value is spelled as one of the constants is. For types that spell each value in one way. */
export function setComparer(texts: string[]): Comparer {
  const constants = [...new Set(texts)].map((text) => Buffer.from(text));
  const longest = constants.reduce((most, { length }) => Math.max(most, length), 0);
  const slots = emptySlots(constants.length * 4);
  const mask = slots.length - 1;
  for (const [index, constant] of constants.entries()) {
    let slot = hashBytes(0, constant, 0, constant.length) & mask;
    while (slots[slot] >= 0) slot = (slot + 1) & mask;
    slots[slot] = index;
  }
  return (bytes, start, end) => {
    if (end - start > longest) return 1;
    for (let slot = hashBytes(0, bytes, start, end) & mask; slots[slot] >= 0; slot = (slot + 1) & mask) {
      const constant = constants[slots[slot]];
      if (compareBytes(bytes, start, end, constant, 0, constant.length) === 0) return 0;
    }
    return 1;
  };
}

/** 0 if the value equals one of the constants, which are in ascending order. */
export function listComparer(sorted: Comparer[]): Comparer {
  return (bytes, start, end) => {
    let low = 0;
    let high = sorted.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      const order = sorted[middle](bytes, start, end);
      if (order === 0 || order === ABSTAIN) return order;
      if (order < 0) high = middle;
      else low = middle + 1;
    }
    return 1;
  };
}

/** 0 if the value lies from `low` to `high`. */
export function rangeComparer(low: Comparer, high: Comparer): Comparer {
  return (bytes, start, end) => {
    const fromLow = low(bytes, start, end);
    if (fromLow < 0 || fromLow === ABSTAIN) return fromLow;
    const fromHigh = high(bytes, start, end);
    return Math.max(fromHigh, 0);
  };
}

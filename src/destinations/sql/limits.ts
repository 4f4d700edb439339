import type { ValueTest } from "../../model/types.ts";

const ZERO = 0x30;
const NINE = 0x39;
const HYPHEN = 0x2d;

/** Not NaN, and no infinity. Every finite number, date and time ends in a digit, or in BC. */
export const isFiniteNumber: ValueTest = (bytes, _start, end) => bytes[end - 1] <= NINE;

/** Some sources allow a zero year, month or day. */
export const hasNoZeroPart: ValueTest = (bytes, start) =>
  bytes[start + 4] !== HYPHEN ||
  !(
    (bytes[start + 5] === ZERO && bytes[start + 6] === ZERO) ||
    (bytes[start + 8] === ZERO && bytes[start + 9] === ZERO) ||
    (bytes[start] === ZERO &&
      bytes[start + 1] === ZERO &&
      bytes[start + 2] === ZERO &&
      bytes[start + 3] === ZERO)
  );

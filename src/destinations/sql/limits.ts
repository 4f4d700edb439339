import type { ValueTest } from "../../model/types.ts";

const ZERO = 0x30;
const NINE = 0x39;
const HYPHEN = 0x2d;

/** Not NaN, and no infinity. Every finite number, date and time ends in a digit, or in BC. */
export const isFiniteNumber: ValueTest = (bytes, _start, end) => bytes[end - 1] <= NINE;

const MONTH_DAYS = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const LETTER_C = 0x43;

const twoDigits = (bytes: Buffer, at: number) => (bytes[at] - ZERO) * 10 + bytes[at + 1] - ZERO;

/** MySQL allows a zero year, month or day, and days such as 30 February. It has no long years and no BC. */
export const isCalendarDate: ValueTest = (bytes, start, end) => {
  if (bytes[start + 4] !== HYPHEN || bytes[end - 1] === LETTER_C) return true;
  const year = twoDigits(bytes, start) * 100 + twoDigits(bytes, start + 2);
  const month = twoDigits(bytes, start + 5);
  const day = twoDigits(bytes, start + 8);
  const leapDay = month === 2 && day === 29 && year % (year % 100 === 0 ? 400 : 4) === 0;
  return year > 0 && day > 0 && (day <= MONTH_DAYS[month] || leapDay);
};

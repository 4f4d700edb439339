import type { CellWriter } from "../../../drivers/mysql/canonical.ts";
import type { BatchBuilder } from "../../../model/batch-builder.ts";
import { putDigits } from "./numbers.ts";

const [ZERO, MINUS, PLUS, DOT, COLON, SPACE] = Buffer.from("0-+.: ");
/** The microseconds in one unit of a fraction that takes so many bytes. */
const FRACTION_UNIT = [0, 10_000, 100, 1];
export const TEMPORAL_BYTES = 32;

function bigEndian(bytes: Buffer, start: number, end: number): number {
  let value = 0;
  for (let from = start; from < end; from++) value = value * 256 + bytes[from];
  return value;
}

function microsecondsIn(bytes: Buffer, start: number, end: number): number {
  return bigEndian(bytes, start, end) * FRACTION_UNIT[end - start];
}

function putDate(text: Buffer, at: number, year: number, month: number, day: number): number {
  putDigits(text, at, year, 4);
  text[at + 4] = MINUS;
  putDigits(text, at + 5, month, 2);
  text[at + 7] = MINUS;
  return putDigits(text, at + 8, day, 2);
}

/** `clock` has six bits each for the seconds and the minutes, and the hours above them. */
export function putClock(text: Buffer, start: number, clock: number): number {
  const hours = clock >> 12;
  const at = putDigits(text, start, hours, hours > 99 ? 3 : 2);
  text[at] = COLON;
  putDigits(text, at + 1, (clock >> 6) & 63, 2);
  text[at + 3] = COLON;
  return putDigits(text, at + 4, clock & 63, 2);
}

/** `packed` has 17 bits of clock, 5 of day, and above them the year times 13 plus the month. */
export function putDateTime(text: Buffer, start: number, packed: number): number {
  const date = Math.floor(packed / 2 ** 17);
  const at = putDate(text, start, ((date >> 5) / 13) | 0, (date >> 5) % 13, date & 31);
  text[at] = SPACE;
  return putClock(text, at + 1, packed - date * 2 ** 17);
}

function putFraction(text: Buffer, at: number, microseconds: number): number {
  if (microseconds === 0) return at;
  text[at] = DOT;
  let end = putDigits(text, at + 1, microseconds, 6);
  while (text[end - 1] === ZERO) end--;
  return end;
}

export const writeDate: CellWriter = (out, bytes, start) => {
  const date = bytes[start] | (bytes[start + 1] << 8) | (bytes[start + 2] << 16);
  out.reserve(TEMPORAL_BYTES);
  out.endCell(putDate(out.bytes, out.size, date >> 9, (date >> 5) & 15, date & 31));
};

export const writeDateTime: CellWriter = (out, bytes, start, end) => {
  out.reserve(TEMPORAL_BYTES);
  const at = putDateTime(out.bytes, out.size, bigEndian(bytes, start, start + 5) - 2 ** 39);
  out.endCell(putFraction(out.bytes, at, microsecondsIn(bytes, start + 5, end)));
};

/** The clock and its fraction are one signed number, so a negative time borrows across them. */
export const writeTime: CellWriter = (out, bytes, start, end) => {
  const fractionBytes = end - start - 3;
  const second = 1 << (8 * fractionBytes);
  const value = bigEndian(bytes, start, end) - 2 ** 23 * second;
  const size = Math.abs(value);
  out.reserve(TEMPORAL_BYTES);
  let at = out.size;
  if (value < 0) out.bytes[at++] = MINUS;
  at = putClock(out.bytes, at, Math.floor(size / second));
  out.endCell(putFraction(out.bytes, at, (size % second) * FRACTION_UNIT[fractionBytes]));
};

/** Packs seconds since 1970 for `putDateTime`. It counts years from March, so leap days come last. */
function packInstant(seconds: number): number {
  const days = Math.floor(seconds / 86_400);
  const time = seconds - days * 86_400;
  const era = ((days + 719_468) / 146_097) | 0;
  const ofEra = days + 719_468 - era * 146_097;
  const year = ((ofEra - ((ofEra / 1460) | 0) + ((ofEra / 36_524) | 0) - ((ofEra / 146_096) | 0)) / 365) | 0;
  const ofYear = ofEra - (365 * year + (year >> 2) - ((year / 100) | 0));
  const sinceMarch = ((5 * ofYear + 2) / 153) | 0;
  const day = ofYear - (((153 * sinceMarch + 2) / 5) | 0) + 1;
  const month = (era * 400 + year) * 13 + sinceMarch + (sinceMarch < 10 ? 3 : 4);
  const clock = (((time / 3600) | 0) << 12) | ((((time / 60) | 0) % 60) << 6) | (time % 60);
  return (month * 32 + day) * 2 ** 17 + clock;
}

function addInstant(out: BatchBuilder, seconds: number, microseconds: number): void {
  out.reserve(TEMPORAL_BYTES);
  const text = out.bytes;
  // The instant 0 stands for the zero date.
  const packed = seconds === 0 && microseconds === 0 ? 0 : packInstant(seconds);
  const at = putFraction(text, putDateTime(text, out.size, packed), microseconds);
  text[at] = PLUS;
  out.endCell(putDigits(text, at + 1, 0, 2));
}

export const writeTimestamp: CellWriter = (out, bytes, start, end) =>
  addInstant(out, bigEndian(bytes, start, start + 4), microsecondsIn(bytes, start + 4, end));

/** Takes the text of UNIX_TIMESTAMP(), which is the same in every time zone. */
export const writeEpoch: CellWriter = (out, bytes, start, end) => {
  let seconds = 0;
  let microseconds = 0;
  let at = start;
  for (; at < end && bytes[at] !== DOT; at++) seconds = seconds * 10 + bytes[at] - ZERO;
  for (let unit = 100_000; ++at < end; unit /= 10) microseconds += (bytes[at] - ZERO) * unit;
  addInstant(out, seconds, microseconds);
};

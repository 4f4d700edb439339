import type { Comparer } from "./comparers.ts";

/** Stands for `_`. UTF-8 never has this byte. */
const ANY_CHARACTER = 0xff;
/** From this length on, the runtime's search is worth the call. */
const LONG_VALUE = 256;

/**
 * Gives 0 for a value that matches a LIKE pattern. Undefined if the pattern ends in its escape.
 * Each piece between two `%` takes its earliest place, so nothing is ever tried again.
 */
export function likeComparer(pattern: string, escapeCharacter: string): Comparer | undefined {
  const pieces = split(pattern, escapeCharacter);
  if (!pieces) return undefined;
  const head = pieces[0];
  if (pieces.length === 1) return (bytes, start, end) => (matchFrom(head, bytes, start, end) === end ? 0 : 1);

  const tail = pieces[pieces.length - 1];
  const middle = pieces.slice(1, -1).filter((piece) => piece.length > 0);
  return (bytes, start, end) => {
    let at = matchFrom(head, bytes, start, end);
    if (at < 0) return 1;
    const limit = matchUpTo(tail, bytes, at, end);
    if (limit < 0) return 1;
    for (let piece = 0; piece < middle.length && at >= 0; piece++) at = find(middle[piece], bytes, at, limit);
    return at < 0 ? 1 : 0;
  };
}

function split(pattern: string, escapeCharacter: string): Buffer[] | undefined {
  const pieces: Buffer[] = [];
  let piece: number[] = [];
  let escaped = false;
  for (const character of pattern) {
    if (!escaped && character === escapeCharacter) {
      escaped = true;
      continue;
    }
    if (!escaped && character === "%") {
      pieces.push(Buffer.from(piece));
      piece = [];
    } else if (!escaped && character === "_") {
      piece.push(ANY_CHARACTER);
    } else {
      piece.push(...Buffer.from(character));
    }
    escaped = false;
  }
  return escaped ? undefined : [...pieces, Buffer.from(piece)];
}

const continuesCharacter = (byte: number) => (byte & 0xc0) === 0x80;

/** Where the piece ends if it starts at `start`, or -1. */
function matchFrom(piece: Buffer, bytes: Buffer, start: number, end: number): number {
  let at = start;
  for (let index = 0; index < piece.length; index++) {
    if (at === end) return -1;
    if (bytes[at++] === piece[index]) continue;
    if (piece[index] !== ANY_CHARACTER) return -1;
    while (at < end && continuesCharacter(bytes[at])) at++;
  }
  return at;
}

/** Where the piece starts if it ends at `end`, or -1. */
function matchUpTo(piece: Buffer, bytes: Buffer, start: number, end: number): number {
  let at = end;
  for (let index = piece.length - 1; index >= 0; index--) {
    if (at === start) return -1;
    if (bytes[--at] === piece[index]) continue;
    if (piece[index] !== ANY_CHARACTER) return -1;
    while (at > start && continuesCharacter(bytes[at])) at--;
  }
  return at;
}

/** Where the earliest match of the piece ends, or -1. */
function find(piece: Buffer, bytes: Buffer, start: number, end: number): number {
  if (end - start >= LONG_VALUE && !piece.includes(ANY_CHARACTER)) {
    const found = bytes.subarray(start, end).indexOf(piece);
    return found < 0 ? -1 : start + found + piece.length;
  }
  const first = piece[0];
  for (let at = start, last = end - piece.length; at <= last; at++) {
    if (first === ANY_CHARACTER ? continuesCharacter(bytes[at]) : bytes[at] !== first) continue;
    const after = matchFrom(piece, bytes, at, end);
    if (after >= 0) return after;
  }
  return -1;
}

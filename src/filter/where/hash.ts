import { randomInt } from "node:crypto";

/** Unknown to whoever writes the rows, so that they cannot be made to collide. */
const SEED = randomInt(2 ** 30);

/** Folds `bytes[start..end)` into the hash of what came before it. */
export function hashBytes(before: number, bytes: Buffer, start: number, end: number): number {
  let hash = before ^ SEED;
  for (let at = start; at < end; at++) {
    hash = Math.imul(hash ^ bytes[at], 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash;
}

/** A table for open addressing, all -1, whose size is a power of two above `atLeast`. */
export function emptySlots(atLeast: number): Int32Array {
  return new Int32Array(2 ** Math.ceil(Math.log2(atLeast + 1))).fill(-1);
}

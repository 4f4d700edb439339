import { randomInt } from "node:crypto";
import type { Batch } from "../../model/batch.ts";

/** Unknown to whoever writes the rows, so that they cannot be made to collide. */
const SEED = randomInt(2 ** 31);

/**
 * Groups `rows` by their bytes in `columns`. `firsts` has one row of each group, and `groups` has
 * each row's place in `firsts`.
 */
export function distinctRows(
  batch: Batch,
  rows: readonly number[],
  columns: readonly number[],
): { firsts: number[]; groups: Int32Array } {
  const firsts: number[] = [];
  const groups = new Int32Array(rows.length);
  const slots = new Int32Array(2 ** Math.ceil(Math.log2(rows.length * 2 + 1))).fill(-1);
  const mask = slots.length - 1;
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index];
    let slot = hashRow(batch, row, columns) & mask;
    while (slots[slot] >= 0 && !sameRow(batch, row, firsts[slots[slot]], columns)) slot = (slot + 1) & mask;
    if (slots[slot] < 0) slots[slot] = firsts.push(row) - 1;
    groups[index] = slots[slot];
  }
  return { firsts, groups };
}

function mix(hash: number, value: number): number {
  const product = Math.imul(hash ^ value, 0x9e3779b1);
  return product ^ (product >>> 15);
}

function hashRow({ bytes, starts, lengths, width }: Batch, row: number, columns: readonly number[]): number {
  let hash = SEED;
  for (const column of columns) {
    const cell = row * width + column;
    hash = mix(hash, lengths[cell]);
    for (let at = starts[cell], end = at + lengths[cell]; at < end; at++) hash = mix(hash, bytes[at]);
  }
  return hash;
}

function sameRow(batch: Batch, row: number, other: number, columns: readonly number[]): boolean {
  const { bytes, starts, lengths, width } = batch;
  for (const column of columns) {
    const cell = row * width + column;
    const otherCell = other * width + column;
    if (lengths[cell] !== lengths[otherCell]) return false;
    for (let offset = 0; offset < lengths[cell]; offset++) {
      if (bytes[starts[cell] + offset] !== bytes[starts[otherCell] + offset]) return false;
    }
  }
  return true;
}

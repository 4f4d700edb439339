import type { Batch } from "../../model/batch.ts";
import { emptySlots, hashBytes } from "./hash.ts";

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
  const slots = emptySlots(rows.length * 2);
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

function hashRow({ bytes, starts, lengths, width }: Batch, row: number, columns: readonly number[]): number {
  let hash = 0;
  for (const column of columns) {
    const cell = row * width + column;
    hash = hashBytes(Math.imul(hash, 31) + lengths[cell], bytes, starts[cell], starts[cell] + lengths[cell]);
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

import { type Batch, Op, UNKNOWN } from "../model/batch.ts";

/**
 * An unknown cell is one that the update left alone, so a value in the old image is its value.
 * A NULL there proves nothing: some logs write it for every column outside the key.
 */
export function completeUpdates({ rows, width, ops, starts, lengths }: Batch): void {
  for (let row = ops.indexOf(Op.Before); row >= 0 && row < rows; row = ops.indexOf(Op.Before, row + 1)) {
    for (let old = row * width, end = old + width; old < end; old++) {
      if (lengths[old + width] !== UNKNOWN || lengths[old] < 0) continue;
      starts[old + width] = starts[old];
      lengths[old + width] = lengths[old];
    }
  }
}

export function hasUnknown({ width, lengths }: Batch, row: number, columns: readonly number[]): boolean {
  for (let column = 0; column < columns.length; column++) {
    if (lengths[row * width + columns[column]] === UNKNOWN) return true;
  }
  return false;
}

/** Whether two rows have the same bytes in these columns. */
export function sameCells(batch: Batch, first: number, second: number, columns: readonly number[]): boolean {
  const { width, bytes, starts, lengths } = batch;
  for (const column of columns) {
    const length = lengths[first * width + column];
    if (length !== lengths[second * width + column]) return false;
    const one = starts[first * width + column];
    const other = starts[second * width + column];
    for (let offset = 0; offset < length; offset++)
      if (bytes[one + offset] !== bytes[other + offset]) return false;
  }
  return true;
}

/** Leaves a row nothing but its key. */
export function keepOnly({ width, lengths }: Batch, row: number, key: readonly number[]): void {
  for (let column = 0; column < width; column++) {
    if (!key.includes(column)) lengths[row * width + column] = UNKNOWN;
  }
}

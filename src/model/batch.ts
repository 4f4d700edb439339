/** What a row of a batch says. */
export const Op = {
  Insert: 0,
  Update: 1,
  /** Carries at least the key, or the whole row of a table that has none. */
  Delete: 2,
  /** The row still exists, but no longer matches the filter. Carries the key. */
  Leave: 3,
  /** The old image of the Update in the next row. Only sources write it. */
  Before: 4,
  /** Every row is gone. Its cells mean nothing. */
  Truncate: 5,
} as const;
export type Op = (typeof Op)[keyof typeof Op];

/** In `lengths`: SQL's NULL. */
export const NULL = -1;
/** In `lengths`: the source did not send this cell. Never the same as NULL. */
export const UNKNOWN = -2;

/**
 * Rows of one table definition. Cell `row * width + column` is `lengths[cell]` bytes of canonical
 * text from `starts[cell]`. Batches share buffers, so `bytes` is never written to, and what lies
 * between the cells is nobody's to read. The arrays may be longer than the rows need.
 */
export interface Batch {
  readonly rows: number;
  readonly width: number;
  readonly bytes: Buffer;
  readonly starts: Int32Array;
  readonly lengths: Int32Array;
  readonly ops: Uint8Array;
  /** When each row was committed, in microseconds since 1970. 0 if the source cannot tell. */
  readonly times: Float64Array;
}

/** A cell as JavaScript sees it, off the hot path: text, NULL, or `undefined` for unknown. */
export type Cell = string | null | undefined;

export function cellAt(batch: Batch, row: number, column: number): Cell {
  const cell = row * batch.width + column;
  const length = batch.lengths[cell];
  if (length < 0) return length === NULL ? null : undefined;
  return batch.bytes.toString("utf8", batch.starts[cell], batch.starts[cell] + length);
}

export function rowAt(batch: Batch, row: number): Cell[] {
  return Array.from({ length: batch.width }, (_, column) => cellAt(batch, row, column));
}

/** Rows `from` up to `to`, sharing everything with `batch`. */
export function sliceRows(batch: Batch, from: number, to: number): Batch {
  const { width, bytes } = batch;
  return {
    rows: to - from,
    width,
    bytes,
    starts: batch.starts.subarray(from * width, to * width),
    lengths: batch.lengths.subarray(from * width, to * width),
    ops: batch.ops.subarray(from, to),
    times: batch.times.subarray(from, to),
  };
}

/** The given rows, in that order, sharing the bytes. */
export function pickRows(batch: Batch, picked: ArrayLike<number>): Batch {
  const { width, bytes } = batch;
  const rows = picked.length;
  const starts = new Int32Array(rows * width);
  const lengths = new Int32Array(rows * width);
  const ops = new Uint8Array(rows);
  const times = new Float64Array(rows);
  for (let row = 0, cell = 0; row < rows; row++) {
    const old = picked[row];
    ops[row] = batch.ops[old];
    times[row] = batch.times[old];
    for (let from = old * width, end = from + width; from < end; from++, cell++) {
      starts[cell] = batch.starts[from];
      lengths[cell] = batch.lengths[from];
    }
  }
  return { rows, width, bytes, starts, lengths, ops, times };
}

/** The given columns, in that order, sharing the bytes. -1 makes a column of unknown cells. */
export function pickColumns(batch: Batch, picked: readonly number[]): Batch {
  const width = picked.length;
  if (width === batch.width && picked.every((old, column) => old === column)) return batch;
  const { rows, bytes, ops, times } = batch;
  const starts = new Int32Array(rows * width);
  const lengths = new Int32Array(rows * width);
  for (let row = 0, cell = 0; row < rows; row++) {
    const first = row * batch.width;
    for (let column = 0; column < width; column++, cell++) {
      const old = picked[column];
      if (old < 0) {
        lengths[cell] = UNKNOWN;
      } else {
        starts[cell] = batch.starts[first + old];
        lengths[cell] = batch.lengths[first + old];
      }
    }
  }
  return { rows, width, bytes, starts, lengths, ops, times };
}

/** The opposite of `pickColumns`: puts the columns at `places` among `width`, the rest unknown. */
export function spreadColumns(batch: Batch, places: readonly number[], width: number): Batch {
  const picked = new Array<number>(width).fill(-1);
  for (const [column, place] of places.entries()) picked[place] = column;
  return pickColumns(batch, picked);
}

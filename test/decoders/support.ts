import fc from "fast-check";
import { type Batch, rowAt } from "../../src/model/batch.ts";

export const SEEDED = { seed: 1, numRuns: 300 };

/** Rich in the characters that some format treats specially. */
export const text = fc.string({ unit: fc.constantFrom(...'\\\t\n\r\b\v\f",N.a0 \x01é😀'), maxLength: 12 });

/** Rows of one width. */
export const tableOf = <T>(cell: fc.Arbitrary<T>) =>
  fc
    .integer({ min: 1, max: 4 })
    .chain((width) => fc.array(fc.array(cell, { minLength: width, maxLength: width }), { minLength: 1 }));

export const rowsOf = (batch: Batch) => Array.from({ length: batch.rows }, (_, row) => rowAt(batch, row));

export function int(bytes: 2 | 4, value: number): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeIntBE(value, 0, bytes);
  return buffer;
}

export const join = (...parts: (Buffer | string)[]) => Buffer.concat(parts.map((part) => Buffer.from(part)));

/** One CopyData frame of PostgreSQL's protocol. */
export const frame = (body: Buffer) => join("d", int(4, body.length + 4), body);

export function withinBounds({ rows, width, starts, lengths, bytes }: Batch): boolean {
  return lengths
    .subarray(0, rows * width)
    .every((length, cell) => length < 0 || (starts[cell] >= 0 && starts[cell] + length <= bytes.length));
}

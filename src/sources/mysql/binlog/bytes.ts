import type { CellWriter } from "../../../drivers/mysql/canonical.ts";
import { cellAt, Op } from "../../../model/batch.ts";
import { BatchBuilder } from "../../../model/batch-builder.ts";
import { RowsiftError } from "../../../model/errors.ts";

/** The stream stops here, and its position stays before the transaction. */
export function notUnderstood(what: string): RowsiftError {
  return new RowsiftError({
    code: "BINLOG_NOT_UNDERSTOOD",
    cause: `The binary log holds ${what}, which rowsift cannot decode.`,
    remedy: "Upgrade rowsift, or run `rowsift resync` to load the tables again from past that place.",
  });
}

/** What a writer makes of one value, off the hot path. */
export function textBy(write: CellWriter, value: Buffer): string {
  const out = new BatchBuilder(1, 1, value.length);
  out.addRow(Op.Insert);
  write(out, value, 0, value.length);
  return cellAt(out.finish(), 0, 0) as string;
}

export function bitAt(bytes: Buffer, start: number, bit: number): boolean {
  return (bytes[start + (bit >> 3)] & (1 << (bit & 7))) !== 0;
}

/** Walks over `bytes[at..end)`. Numbers are little-endian. */
export class ByteReader {
  constructor(
    readonly bytes: Buffer,
    public at = 0,
    readonly end = bytes.length,
  ) {}

  get done(): boolean {
    return this.at >= this.end;
  }

  /** Returns where the skipped bytes start. */
  skip(length: number): number {
    if (this.at + length > this.end) throw notUnderstood("an event that is cut short");
    this.at += length;
    return this.at - length;
  }

  uint(length: number): number {
    return this.bytes.readUIntLE(this.skip(length), Math.min(length, 6));
  }

  /** The protocol's length-encoded integer. */
  packed(): number {
    const first = this.uint(1);
    return first < 0xfb ? first : this.uint(first === 0xfe ? 8 : first - 0xfa);
  }

  take(length: number): Buffer {
    return this.bytes.subarray(this.skip(length), this.at);
  }

  rest(): Buffer {
    return this.take(this.end - this.at);
  }
}

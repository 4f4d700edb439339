import { open } from "node:fs/promises";
import { type Batch, NULL, Op } from "../../model/batch.ts";
import { RowIndex } from "../../model/batch-builder.ts";

const COMMA = 0x2c;
const QUOTE = 0x22;
const NEWLINE = 0x0a;
const READ_BYTES = 4 << 20;

/** Reads what DuckDB's COPY writes: NULL is an empty field, and empty text is `""`. */
export async function* readCsv(path: string, width: number): AsyncGenerator<Batch> {
  const file = await open(path);
  try {
    let left = (await file.stat()).size;
    let rest: Buffer = Buffer.alloc(0);
    let expectedRows = 16;
    while (left > 0) {
      const wanted = Math.min(left, Math.max(READ_BYTES, rest.length));
      const buffer = Buffer.allocUnsafe(rest.length + wanted);
      const { bytesRead } = await file.read(buffer, rest.copy(buffer), wanted);
      if (bytesRead === 0) break;
      left -= bytesRead;
      const bytes = buffer.subarray(0, rest.length + bytesRead);
      const end = lastLineEnd(bytes);
      rest = bytes.subarray(end);
      const batch = decode(bytes.subarray(0, end), width, expectedRows);
      expectedRows = Math.ceil(batch.rows * 1.1);
      yield batch;
    }
    if (rest.length > 0) throw malformed();
  } finally {
    await file.close();
  }
}

/** A line ends at a newline that has an even number of quotes before it. */
function lastLineEnd(bytes: Buffer): number {
  let quoted = 0;
  if (bytes.includes(QUOTE)) for (let at = 0; at < bytes.length; at++) if (bytes[at] === QUOTE) quoted ^= 1;
  for (let at = bytes.length - 1; at >= 0; at--) {
    if (bytes[at] === QUOTE) quoted ^= 1;
    else if (bytes[at] === NEWLINE && !quoted) return at + 1;
  }
  return 0;
}

function decode(bytes: Buffer, width: number, expectedRows: number): Batch {
  const index = new RowIndex(width, expectedRows);
  for (let at = 0; at < bytes.length; ) {
    let cell = index.addRow(Op.Insert);
    const { starts, lengths } = index;
    for (const last = cell + width; cell < last; cell++, at++) {
      const start = at;
      starts[cell] = start;
      let byte = bytes[at];
      if (byte === QUOTE) {
        let out = start;
        for (byte = bytes[++at]; byte !== QUOTE || bytes[++at] === QUOTE; byte = bytes[++at]) {
          if (at >= bytes.length) throw malformed();
          bytes[out++] = byte;
        }
        lengths[cell] = out - start;
      } else {
        while (byte > COMMA || (byte < COMMA && byte !== NEWLINE)) byte = bytes[++at];
        lengths[cell] = at === start ? NULL : at - start;
      }
      if (bytes[at] !== (cell === last - 1 ? NEWLINE : COMMA)) throw malformed();
    }
  }
  return index.over(bytes);
}

function malformed(): RangeError {
  return new RangeError("A line of CSV is cut short, or has the wrong number of fields.");
}

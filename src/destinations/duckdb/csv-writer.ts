import { type Batch, Op, UNKNOWN } from "../../model/batch.ts";
import type { TargetColumn } from "../../model/table.ts";
import type { Rows } from "../sql/dialect.ts";
import { OPERATION_NAMES } from "../sql/layout.ts";

const COMMA = 0x2c;
const QUOTE = 0x22;
const NEWLINE = 0x0a;
const LETTER_C = 0x43;
const FLUSH_BYTES = 256 << 10;

/** How a column's values are written: as they are, in quotes, or with the era where DuckDB wants it. */
const BARE = 0;
const QUOTED = 1;
const DATED = 2;

/** Writers work one at a time, from start to flush. */
const shared = Buffer.allocUnsafe(FLUSH_BYTES);

const OPERATIONS = OPERATION_NAMES.map((name) => Buffer.from(`,${name},`));

/** Writes rows as CSV in which NULL is an empty field and empty text is `""`. */
export class CsvWriter {
  longestLine = 0;
  private out = shared;
  private view = viewOf(this.out);
  private size = 0;
  private readonly styles: Uint8Array;
  private time = -1;
  private readonly timeText = Buffer.alloc(24);
  private timeLength = 0;

  constructor(
    columns: TargetColumn[],
    /** The bytes are valid only during the call. */
    private readonly emit: (bytes: Buffer) => void,
  ) {
    this.styles = Uint8Array.from(columns, ({ type: { kind } }) => {
      if (kind === "text" || kind === "json") return QUOTED;
      return kind === "date" || kind === "timestamp" || kind === "timestamptz" ? DATED : BARE;
    });
  }

  write({ batch, sequence }: Rows): void {
    const input = viewOf(batch.bytes);
    const now = Date.now() * 1000;
    for (let row = 0; row < batch.rows; row++) {
      const unknown = this.reserve(batch, row);
      const start = this.size;
      if (sequence !== undefined)
        this.journalFields(batch, row, sequence + row, batch.times[row] || now, unknown);
      this.fields(batch, input, row);
      this.longestLine = Math.max(this.longestLine, this.size - start);
    }
  }

  flush(): void {
    this.emit(this.out.subarray(0, this.size));
    this.size = 0;
  }

  /** Makes room for the row at its worst. True if it has an unknown cell. */
  private reserve({ width, lengths }: Batch, row: number): boolean {
    let most = 64 + 16 * width;
    let unknown = false;
    for (let cell = row * width, end = cell + width; cell < end; cell++) {
      const length = lengths[cell];
      if (length > 0) most += 2 * length;
      else if (length === UNKNOWN) unknown = true;
    }
    if (this.size + most > this.out.length) {
      this.flush();
      if (this.out.length < most) {
        this.out = Buffer.allocUnsafe(most);
        this.view = viewOf(this.out);
      }
    }
    return unknown;
  }

  private journalFields(batch: Batch, row: number, sequence: number, time: number, unknown: boolean): void {
    const { out, timeText } = this;
    const op = batch.ops[row];
    let at = writeDigits(out, this.size, sequence);
    const name = OPERATIONS[op];
    for (let from = 0; from < name.length; from++) out[at++] = name[from];
    if (time !== this.time) this.timeLength = writeDigits(timeText, 0, time);
    this.time = time;
    for (let from = 0; from < this.timeLength; from++) out[at++] = timeText[from];
    out[at++] = COMMA;
    if (unknown && (op === Op.Insert || op === Op.Update)) {
      out[at++] = QUOTE;
      for (let column = 0; column < batch.width; column++) {
        if (batch.lengths[row * batch.width + column] !== UNKNOWN) continue;
        out[at++] = COMMA;
        at = writeDigits(out, at, column + 1);
      }
      out[at++] = COMMA;
      out[at++] = QUOTE;
    }
    out[at++] = COMMA;
    this.size = at;
  }

  private fields({ width, bytes, starts, lengths }: Batch, input: DataView, row: number): void {
    const { out, view, styles } = this;
    let at = this.size;
    for (let column = 0, cell = row * width; column < width; column++, cell++) {
      const length = lengths[cell];
      if (length >= 0) {
        let from = starts[cell];
        const end = from + length;
        const style = styles[column];
        if (style === QUOTED) {
          // Four bytes at a time, until a word holds a quote.
          out[at++] = QUOTE;
          for (; from + 4 <= end; from += 4, at += 4) {
            const word = input.getInt32(from, true);
            const others = word ^ 0x22222222;
            if (((others - 0x01010101) & ~others & 0x80808080) !== 0) break;
            view.setInt32(at, word, true);
          }
          while (from < end) {
            const byte = bytes[from++];
            out[at++] = byte;
            if (byte === QUOTE) out[at++] = QUOTE;
          }
          out[at++] = QUOTE;
        } else if (style === DATED && bytes[end - 1] === LETTER_C) {
          at += out.write(bytes.toString("latin1", from, end).replace(/^(\S+)(.*) BC$/, "$1 (BC)$2"), at);
        } else {
          for (; from + 4 <= end; from += 4, at += 4) view.setInt32(at, input.getInt32(from, true), true);
          while (from < end) out[at++] = bytes[from++];
        }
      }
      out[at++] = COMMA;
    }
    // Every line ends in one more field, so that a row of one NULL is not a blank line.
    out[at++] = NEWLINE;
    this.size = at;
  }
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

function writeDigits(out: Buffer, start: number, value: number): number {
  if (value >= 1e9) {
    const high = Math.floor(value / 1e9);
    const at = writeDigits(out, start, high);
    fillDigits(out, at, at + 9, value - high * 1e9);
    return at + 9;
  }
  let end = start + 1;
  for (let power = 10; power <= value; power *= 10) end++;
  fillDigits(out, start, end, value);
  return end;
}

function fillDigits(out: Buffer, start: number, end: number, value: number): void {
  for (let at = end - 1, rest = value | 0; at >= start; at--, rest = (rest / 10) | 0)
    out[at] = 0x30 + (rest % 10);
}

import { type Batch, Op, UNKNOWN } from "../../model/batch.ts";
import type { Rows } from "./dialect.ts";
import { OPERATION_NAMES } from "./layout.ts";

/** How a column's canonical text is written. */
export const Style = {
  /** As it is, with escapes. */
  Plain: 0,
  /** `1` or `0`. */
  Bit: 1,
  /** Without the `\x`. */
  Hex: 2,
  /** Without the `+00`. */
  Zoneless: 3,
} as const;
export type Style = (typeof Style)[keyof typeof Style];

const [TAB, NEWLINE, BACKSLASH, COMMA, QUOTE, OPEN, CLOSE, ZERO, TRUE, LETTER_N, LETTER_X] =
  Buffer.from("\t\n\\,'()0tNx");
const CHUNK_BYTES = 512 << 10;
const OPERATIONS = OPERATION_NAMES.map((name) => Buffer.from(name));

/** The letter that follows the backslash, by byte. */
function escapes(letters: Record<string, string>): Uint8Array {
  return Uint8Array.from(
    { length: 256 },
    (_, byte) => letters[String.fromCharCode(byte)]?.charCodeAt(0) ?? 0,
  );
}
const LINE_ESCAPES = escapes({ "\\": "\\", "\t": "t", "\n": "n", "\r": "r" });
const TUPLE_ESCAPES = escapes({ "\\": "\\", "'": "'", "\0": "0" });

export interface RowFormat {
  /** Lines as COPY and LOAD DATA read them, or MySQL's `('a',NULL),` for a VALUES list. */
  form: "lines" | "tuples";
  styles: Style[];
  /** How to write the time of a change. Absent to leave it NULL. */
  time?: Style;
}

/** Yields the rows as text, in chunks of whole rows. Changes start with the journal's own columns. */
export function* writeRows(format: RowFormat, all: Rows[]): Generator<Buffer> {
  const writer = new RowWriter(format);
  for (const rows of all) {
    for (let row = writer.write(rows, 0); row < rows.batch.rows; row = writer.write(rows, row))
      yield writer.take();
  }
  yield writer.take();
}

class RowWriter {
  private out = Buffer.alloc(0);
  private view = viewOf(this.out);
  private size = 0;
  private readonly tuples: boolean;
  private readonly styles: Uint8Array;
  private readonly now = Date.now() * 1000;
  private time = -1;
  private timeText = Buffer.alloc(0);

  constructor(private readonly format: RowFormat) {
    this.tuples = format.form === "tuples";
    this.styles = Uint8Array.from(format.styles);
  }

  /** Writes from row `first` until the chunk is full. Returns the first row that is left. */
  write({ batch, sequence }: Rows, first: number): number {
    const { rows, width, lengths } = batch;
    const input = viewOf(batch.bytes);
    for (let row = first; row < rows; row++) {
      let most = 96 + 12 * width;
      let unknown = false;
      for (let cell = row * width, end = cell + width; cell < end; cell++) {
        const length = lengths[cell];
        if (length > 0) most += 2 * length;
        else if (length === UNKNOWN) unknown = true;
      }
      if (this.size + most > this.out.length) {
        if (this.size >= CHUNK_BYTES / 2) return row;
        this.grow(Math.max(this.size + most, Math.min(CHUNK_BYTES, 2 * this.size + most * (rows - row))));
      }
      if (this.tuples) this.out[this.size++] = OPEN;
      if (sequence !== undefined) this.journalFields(batch, row, sequence + row, unknown);
      this.fields(batch, input, row);
      this.out[this.size - 1] = this.tuples ? CLOSE : NEWLINE;
      if (this.tuples) this.out[this.size++] = COMMA;
    }
    return rows;
  }

  take(): Buffer {
    const chunk = this.out.subarray(0, this.size);
    this.size = 0;
    this.grow(0);
    return chunk;
  }

  private grow(length: number): void {
    const larger = Buffer.allocUnsafe(length);
    this.out.copy(larger, 0, 0, this.size);
    this.out = larger;
    this.view = viewOf(larger);
  }

  private journalFields(batch: Batch, row: number, sequence: number, unknown: boolean): void {
    const { out, format } = this;
    let end = this.size + 1;
    for (let power = 10; power <= sequence; power *= 10) end++;
    for (let at = end - 1, rest = sequence; at >= this.size; at--) {
      const tens = Math.floor(rest / 10);
      out[at] = ZERO + rest - tens * 10;
      rest = tens;
    }
    out[end] = this.tuples ? COMMA : TAB;
    this.size = end + 1;
    this.own(OPERATIONS[batch.ops[row]]);
    const time = batch.times[row] || this.now;
    if (format.time !== undefined && time !== this.time) {
      const micro = String(time % 1000).padStart(3, "0");
      const text = new Date(Math.floor(time / 1000)).toISOString().replace("T", " ").replace("Z", micro);
      this.timeText = Buffer.from(format.time === Style.Zoneless ? text : `${text}+00`);
      this.time = time;
    }
    this.own(format.time === undefined ? undefined : this.timeText);
    this.own(unknown && batch.ops[row] <= Op.Update ? unknownPlaces(batch, row) : undefined);
  }

  private own(text: Buffer | undefined): void {
    const { out, tuples } = this;
    let at = this.size;
    if (text) {
      if (tuples) out[at++] = QUOTE;
      for (let from = 0; from < text.length; from++) out[at++] = text[from];
      if (tuples) out[at++] = QUOTE;
    } else {
      at = this.null(at);
    }
    out[at++] = tuples ? COMMA : TAB;
    this.size = at;
  }

  private null(at: number): number {
    if (this.tuples) return at + this.out.write("NULL", at, "latin1");
    this.out[at] = BACKSLASH;
    this.out[at + 1] = LETTER_N;
    return at + 2;
  }

  private fields({ width, bytes, starts, lengths }: Batch, input: DataView, row: number): void {
    const { out, view, styles, tuples } = this;
    const letters = tuples ? TUPLE_ESCAPES : LINE_ESCAPES;
    let at = this.size;
    for (let column = 0, cell = row * width; column < width; column++, cell++) {
      const style = styles[column];
      if (lengths[cell] < 0) {
        at = this.null(at);
      } else if (style === Style.Bit) {
        out[at++] = bytes[starts[cell]] === TRUE ? ZERO + 1 : ZERO;
      } else {
        let from = starts[cell];
        const end = from + lengths[cell] - (style === Style.Zoneless ? 3 : 0);
        if (style === Style.Hex) from += 2;
        if (style === Style.Hex && tuples) out[at++] = LETTER_X;
        if (tuples) out[at++] = QUOTE;
        // Four bytes at a time, until a word holds a control character or a backslash.
        for (; !tuples && from + 4 <= end; from += 4, at += 4) {
          const word = input.getInt32(from, true);
          const others = word ^ 0x5c5c5c5c;
          if (((((word - 0x0e0e0e0e) & ~word) | ((others - 0x01010101) & ~others)) & 0x80808080) !== 0) break;
          view.setInt32(at, word, true);
        }
        while (from < end) {
          const byte = bytes[from++];
          const letter = letters[byte];
          if (letter !== 0) out[at++] = BACKSLASH;
          out[at++] = letter || byte;
        }
        if (tuples) out[at++] = QUOTE;
      }
      out[at++] = tuples ? COMMA : TAB;
    }
    this.size = at;
  }
}

function unknownPlaces({ width, lengths }: Batch, row: number): Buffer {
  let list = ",";
  for (let column = 0; column < width; column++)
    if (lengths[row * width + column] === UNKNOWN) list += `${column + 1},`;
  return Buffer.from(list);
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

import type { CellWriter } from "../../../drivers/mysql/canonical.ts";
import type { BatchBuilder } from "../../../model/batch-builder.ts";
import { notUnderstood } from "./bytes.ts";
import { NUMBER_BYTES, putDecimal, putDigits, putInteger } from "./numbers.ts";
import { putClock, putDateTime } from "./temporal.ts";
import { ColumnType } from "./types.ts";

const Json = { SmallObject: 0, LargeObject: 1, SmallArray: 2, LargeArray: 3, Literal: 4 } as const;
const [DOUBLE, STRING, OPAQUE] = [11, 12, 15];
/** Types 5 to 10 are integers of these sizes: signed if odd. */
const INTEGER_BYTES = [0, 0, 0, 0, 0, 2, 2, 4, 4, 8, 8];
const LITERALS = ["null", "true", "false"];
const [QUOTE, BACKSLASH] = Buffer.from('"\\');

/** Prints MySQL's binary JSON exactly as the server does, straight into a batch. */
class JsonPrinter {
  constructor(
    private readonly out: BatchBuilder,
    private readonly bytes: Buffer,
  ) {}

  value(type: number, at: number): void {
    const { out, bytes } = this;
    if (type <= Json.LargeArray) {
      this.container(type <= Json.LargeObject, type & 1 ? 4 : 2, at);
    } else if (type === Json.Literal) {
      this.ascii(LITERALS[bytes[at]]);
    } else if (type < DOUBLE) {
      out.reserve(NUMBER_BYTES);
      out.size = putInteger(out.bytes, out.size, bytes, at, INTEGER_BYTES[type], type % 2 === 0);
    } else if (type === DOUBLE) {
      this.ascii(doubleText(bytes.readDoubleLE(at)));
    } else if (type === STRING || type === OPAQUE) {
      let start = type === OPAQUE ? at + 1 : at;
      let length = 0;
      for (let shift = 0, more = 1; more; shift += 7) {
        length |= (bytes[start] & 0x7f) << shift;
        more = bytes[start++] & 0x80;
      }
      if (type === STRING) this.string(start, start + length);
      else this.opaque(bytes[at], start, start + length);
    } else {
      throw notUnderstood(`a JSON value of type ${type}`);
    }
  }

  private container(object: boolean, word: number, start: number): void {
    const { bytes } = this;
    const count = bytes.readUIntLE(start, word);
    const keys = start + 2 * word;
    const values = keys + (object ? count * (word + 2) : 0);
    this.ascii(object ? "{" : "[");
    for (let index = 0; index < count; index++) {
      if (index > 0) this.ascii(", ");
      if (object) {
        const entry = keys + index * (word + 2);
        const key = start + bytes.readUIntLE(entry, word);
        this.string(key, key + bytes.readUInt16LE(entry + word));
        this.ascii(": ");
      }
      const entry = values + index * (word + 1);
      const type = bytes[entry];
      const inline = type >= Json.Literal && type < DOUBLE && INTEGER_BYTES[type] <= word;
      this.value(type, inline ? entry + 1 : start + bytes.readUIntLE(entry + 1, word));
    }
    this.ascii(object ? "}" : "]");
  }

  private string(start: number, end: number): void {
    const { out, bytes } = this;
    out.reserve(end - start + 2);
    out.bytes[out.size++] = QUOTE;
    for (let at = start; at < end; at++) {
      const byte = bytes[at];
      if (byte >= 0x20 && byte !== QUOTE && byte !== BACKSLASH) {
        out.bytes[out.size++] = byte;
      } else {
        this.ascii(JSON.stringify(String.fromCharCode(byte)).slice(1, -1));
        out.reserve(end - at);
      }
    }
    out.bytes[out.size++] = QUOTE;
  }

  /** A value of one of SQL's own types. */
  private opaque(type: number, start: number, end: number): void {
    const { out, bytes } = this;
    out.reserve(NUMBER_BYTES);
    if (type === ColumnType.Decimal) {
      out.size = putDecimal(out.bytes, out.size, bytes, start + 2, bytes[start], bytes[start + 1]);
    } else if (
      type === ColumnType.OldTimestamp ||
      (type >= ColumnType.Date && type <= ColumnType.OldDateTime)
    ) {
      const packed = bytes.readBigInt64LE(start);
      const size = packed < 0n ? -packed : packed;
      this.ascii(packed < 0n ? '"-' : '"');
      const put = type === ColumnType.OldTime ? putClock : putDateTime;
      const seconds = put(out.bytes, out.size, Number(size >> 24n));
      if (type === ColumnType.Date) {
        out.size += "0000-00-00".length;
      } else {
        out.size = seconds;
        this.ascii(".");
        out.size = putDigits(out.bytes, out.size, Number(size & 0xffffffn), 6);
      }
      this.ascii('"');
    } else {
      const lines = bytes.toString("base64", start, end).replace(/.{76}(?!$)/g, "$&\\n");
      this.ascii(`"base64:type${type}:${lines}"`);
    }
  }

  private ascii(text: string): void {
    const { out } = this;
    out.reserve(text.length);
    for (let at = 0; at < text.length; at++) out.bytes[out.size++] = text.charCodeAt(at);
  }
}

function doubleText(value: number): string {
  if (Number.isInteger(value)) {
    if (Math.abs(value) < 1e15) return Object.is(value, -0) ? "-0.0" : `${value}.0`;
    return value.toExponential().replace("+", "");
  }
  const text = String(value);
  const small = /^(-?)(\d)\.?(\d*)e-(\d+)$/.exec(text);
  if (!small || Number(small[4]) > 15) return text;
  return `${small[1]}0.${"0".repeat(Number(small[4]) - 1)}${small[2]}${small[3]}`;
}

export const writeJson: CellWriter = (out, bytes, start, end) => {
  // Adding a NOT NULL column gives the old rows an empty value, which the server reads as null.
  if (start === end) return out.add("null");
  const first = out.size;
  new JsonPrinter(out, bytes).value(bytes[start], start + 1);
  const last = out.size;
  out.size = first;
  out.endCell(last);
};

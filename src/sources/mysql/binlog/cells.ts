import { type CellWriter, writeBinary } from "../../../drivers/mysql/canonical.ts";
import type { Column } from "../../../model/table.ts";
import { parseSourceType } from "../column-types.ts";
import { textBy } from "./bytes.ts";
import { inflate } from "./compression.ts";
import { writeJson } from "./json.ts";
import { decimalSize, decimalWriter, integerWriter, writeBits, writeFloat, writeYear } from "./numbers.ts";
import type { LogColumn } from "./table-map.ts";
import { writeDate, writeDateTime, writeTime, writeTimestamp } from "./temporal.ts";
import { ColumnType as T } from "./types.ts";

const COMMA = 0x2c;

/** How much of a row a cell takes: so many bytes, or if negative, a length of so many and then that. */
export function cellSize({ type, meta }: LogColumn): number | undefined {
  switch (type) {
    case T.Tiny:
    case T.Year:
      return 1;
    case T.Short:
      return 2;
    case T.Medium:
    case T.Date:
      return 3;
    case T.Long:
      return 4;
    case T.LongLong:
      return 8;
    case T.Float:
    case T.Double:
    case T.Enum:
    case T.Set:
      return meta;
    case T.Time:
      return 3 + ((meta + 1) >> 1);
    case T.Timestamp:
      return 4 + ((meta + 1) >> 1);
    case T.DateTime:
      return 5 + ((meta + 1) >> 1);
    case T.Bit:
      return (meta >> 8) + (meta & 0xff ? 1 : 0);
    case T.Decimal:
      return decimalSize(meta & 0xff, meta >> 8);
    case T.Char:
    case T.Varchar:
    case T.CompressedVarchar:
      return meta > 255 ? -2 : -1;
    case T.Blob:
    case T.CompressedBlob:
    case T.Json:
    case T.Geometry:
    case T.Vector:
      return -meta;
  }
}

/**
 * Decodes a column by the log's own description of it. `text` converts from the character set that
 * the log names. Absent if that description is of another type than the definition's.
 */
export function cellWriter(
  logged: LogColumn,
  column: Column,
  text: { charset: string; write: CellWriter },
): CellWriter | undefined {
  const { name, logTypes, size, scale, unsigned, charset } = parseSourceType(column.sourceType);
  const { type, meta } = logged;
  if (!logTypes.includes(type)) return undefined;
  if (logged.collation !== undefined && (charset ?? "binary") !== text.charset) return undefined;
  const string = column.type.kind === "binary" ? writeBinary : text.write;
  switch (type) {
    case T.Float:
    case T.Double:
      return writeFloat;
    case T.Year:
      return writeYear;
    case T.Bit:
      return writeBits;
    case T.Decimal:
      return meta === (size | (scale << 8)) ? decimalWriter(size, scale) : undefined;
    case T.Date:
      return writeDate;
    case T.Time:
      return meta === size ? writeTime : undefined;
    case T.DateTime:
      return meta === size ? writeDateTime : undefined;
    case T.Timestamp:
      return meta === size ? writeTimestamp : undefined;
    case T.Json:
      return writeJson;
    case T.Enum:
    case T.Set:
      return logged.labels && (type === T.Enum ? enumWriter : setWriter)(labelsOf(logged.labels, string));
    case T.Char:
      return charset ? string : padded(meta, FIXED_BINARY[name] ?? writeBinary);
    case T.CompressedBlob:
    case T.CompressedVarchar:
      return (out, bytes, start, end) => {
        const plain = inflate(bytes.subarray(start, end));
        string(out, plain, 0, plain.length);
      };
    case T.Varchar:
    case T.Blob:
    case T.Geometry:
    case T.Vector:
      return string;
    default:
      return logged.unsigned === unsigned ? integerWriter(unsigned) : undefined;
  }
}

/** The log leaves out the zeros that end a BINARY value. */
function padded(size: number, write: CellWriter): CellWriter {
  const whole = Buffer.alloc(size);
  return (out, bytes, start, end) => {
    if (end - start === size) return write(out, bytes, start, end);
    whole.fill(0, bytes.copy(whole, 0, start, end));
    write(out, whole, 0, size);
  };
}

/** MariaDB's own types, which the log calls BINARY. */
const FIXED_BINARY: Record<string, CellWriter> = {
  uuid: (out, bytes, start, end) =>
    out.add(bytes.toString("hex", start, end).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")),
  inet4: (out, bytes, start, end) => out.add(bytes.subarray(start, end).join(".")),
  inet6: (out, bytes, start, end) => out.add(inet6Text(bytes.subarray(start, end))),
};

function inet6Text(address: Buffer): string {
  const groups = Array.from({ length: 8 }, (_, group) => address.readUInt16BE(group * 2).toString(16));
  const text = `:${groups.join(":")}:`;
  const [longestGap] = (text.match(/:(0:)+/g) ?? []).sort((a, b) => b.length - a.length);
  const short = (longestGap ? text.replace(longestGap, "::") : text).replace(/^:(?!:)|(?<!:):$/g, "");
  const ipv4 = /^(::(?:ffff:)?)\w+:\w+$/.exec(short);
  return ipv4 ? ipv4[1] + address.subarray(12).join(".") : short;
}

function labelsOf(labels: Buffer[], write: CellWriter): Buffer[] {
  return labels.map((label) => Buffer.from(textBy(write, label)));
}

function enumWriter(labels: Buffer[]): CellWriter {
  // Number 0 is the empty value that a lenient sql_mode stores for a wrong label.
  const numbered = [Buffer.alloc(0), ...labels];
  return (out, bytes, start, end) => {
    const label = numbered[end - start === 1 ? bytes[start] : bytes.readUInt16LE(start)];
    out.addBytes(label, 0, label.length);
  };
}

function setWriter(labels: Buffer[]): CellWriter {
  const longest = labels.reduce((sum, label) => sum + label.length + 1, 0);
  return (out, bytes, start) => {
    out.reserve(longest);
    let at = out.size;
    for (let bit = 0; bit < labels.length; bit++) {
      if (!(bytes[start + (bit >> 3)] & (1 << (bit & 7)))) continue;
      if (at > out.size) out.bytes[at++] = COMMA;
      at += labels[bit].copy(out.bytes, at);
    }
    out.endCell(at);
  };
}

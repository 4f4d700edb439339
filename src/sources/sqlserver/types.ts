import type { Value } from "../../drivers/sqlserver/session.ts";
import { floatText } from "../../model/float-text.ts";
import type { LogicalType } from "../../model/types.ts";

/** A column's type as sys.columns describes it. An alias type is given as its base type. */
export interface Declared {
  name: string;
  /** -1 for `max`. */
  bytes: number;
  precision: number;
  scale: number;
  collation: string | null;
}

/**
 * How values of one type cross the wire. The driver reads decimals into doubles and times into
 * Dates, so the server turns them into text first, and reads them back from text.
 */
export interface Codec {
  type: LogicalType;
  sourceType: string;
  /** SQL that turns a column into what `canonical` takes. */
  select(column: string): string;
  canonical(value: NonNullable<Value>): string;
  /** SQL that turns a text parameter into this type. */
  cast(parameter: string): string;
  /** The text that `cast` takes, for a canonical value. */
  bind(text: string): string;
}

const same = (text: string) => text;

function plain(type: LogicalType, sourceType: string, rest: Partial<Codec> = {}): Codec {
  return {
    type,
    sourceType,
    // Without a length, varchar means 30 characters: too few for decimal(38).
    select: (column) => `CONVERT(nvarchar(50), ${column})`,
    canonical: String,
    cast: (parameter) => `CONVERT(${sourceType}, ${parameter})`,
    bind: same,
    ...rest,
  };
}

function decimal(sourceType: string, precision: number, scale: number, style = ""): Codec {
  return plain({ kind: "decimal", precision, scale }, sourceType, {
    select: (column) => `CONVERT(nvarchar(50), ${column}${style})`,
    canonical: (value) => String(value).replace(/^(-?)\./, "$10."),
  });
}

function float(sourceType: string, bits: 32 | 64): Codec {
  // A float is the one type that a double holds exactly.
  return plain({ kind: "float", bits }, sourceType, {
    select: same,
    canonical: (value) => floatText(value as number, bits),
  });
}

const trimFraction = (value: NonNullable<Value>) => String(value).replace(/\.0+$|(\.\d*[1-9])0+$/, "$1");

/** Style 121 is `2024-02-29 23:59:59.1234567`, whatever the session's language. */
function temporal(type: LogicalType, sourceType: string): Codec {
  return plain(type, sourceType, {
    select: (column) => `CONVERT(nvarchar(50), ${column}, 121)`,
    canonical: trimFraction,
    cast: (parameter) => `CONVERT(${sourceType}, ${parameter}, 121)`,
  });
}

function instant(precision: number): Codec {
  return plain({ kind: "timestamptz", precision }, `datetimeoffset(${precision})`, {
    select: (column) =>
      `CONVERT(nvarchar(50), CONVERT(datetime2(7), SWITCHOFFSET(${column}, '+00:00')), 121)`,
    canonical: (value) => `${trimFraction(value)}+00`,
    bind: (text) => `${text.slice(0, -3)} +00:00`,
  });
}

/** Sent as nvarchar, so that the server and not the driver knows the code page. */
function text(sourceType: string, length: number | undefined, collation: string | null): Codec {
  const wire = length !== undefined && length <= 4000 ? length : "max";
  const collate = collation ? ` COLLATE ${collation}` : "";
  return plain({ kind: "text", length }, sourceType, {
    select: (column) => `CONVERT(nvarchar(${wire}), ${column})`,
    cast: (parameter) => `CONVERT(${sourceType}, ${parameter}${collate})`,
  });
}

/** The server fills these to a number of bytes, and the canonical form to a number of characters. */
function padded(sourceType: string, length: number, collation: string | null): Codec {
  return {
    ...text(sourceType, length, collation),
    type: { kind: "text", length, padded: true },
    canonical: (value) => `${value}${" ".repeat(Math.max(0, length - [...String(value)].length))}`,
  };
}

function binary(sourceType: string, length: number | undefined): Codec {
  const wire = `varbinary(${length ?? "max"})`;
  return plain({ kind: "binary", length }, sourceType, {
    select: (column) => `CONVERT(${wire}, ${column})`,
    canonical: (value) => `\\x${(value as Buffer).toString("hex")}`,
    cast: (parameter) => `CONVERT(${wire}, ${parameter}, 2)`,
    bind: (value) => value.slice(2),
  });
}

/** Undefined for a type that has no form which loses nothing. */
export function codecOf({ name, bytes, precision, scale, collation }: Declared): Codec | undefined {
  const units = (width: number) => (bytes < 0 ? undefined : bytes / width);
  const sized = (width: number) => `${name}(${units(width) ?? "max"})`;
  switch (name) {
    case "bit":
      return plain({ kind: "boolean" }, name, {
        canonical: (value) => (value === "1" ? "t" : "f"),
        bind: (value) => (value === "t" ? "1" : "0"),
      });
    case "tinyint":
      return plain({ kind: "integer", bits: 8, unsigned: true }, name);
    case "smallint":
      return plain({ kind: "integer", bits: 16 }, name);
    case "int":
      return plain({ kind: "integer", bits: 32 }, name);
    case "bigint":
      return plain({ kind: "integer", bits: 64 }, name);
    case "decimal":
    case "numeric":
      return decimal(`${name}(${precision},${scale})`, precision, scale);
    case "money":
    case "smallmoney":
      // The default style rounds to two decimals.
      return decimal(name, precision, scale, ", 2");
    case "real":
      return float(name, 32);
    case "float":
      return float(name, 64);
    case "date":
      return temporal({ kind: "date" }, name);
    case "time":
      return temporal({ kind: "time", precision: scale }, `time(${scale})`);
    case "datetime2":
      return temporal({ kind: "timestamp", precision: scale }, `datetime2(${scale})`);
    case "datetime":
    case "smalldatetime":
      return temporal({ kind: "timestamp", precision: scale }, name);
    case "datetimeoffset":
      return instant(scale);
    case "uniqueidentifier":
      return plain({ kind: "uuid" }, name, { canonical: (value) => String(value).toLowerCase() });
    case "char":
      return padded(sized(1), bytes, collation);
    case "nchar":
      return padded(sized(2), bytes / 2, collation);
    case "varchar":
      return text(sized(1), units(1), collation);
    case "nvarchar":
      return text(sized(2), units(2), collation);
    case "text":
    case "ntext":
    case "xml":
    case "hierarchyid":
    case "vector":
      return text(name, undefined, collation);
    case "json":
      return { ...text(name, undefined, null), type: { kind: "json" } };
    case "binary":
    case "varbinary":
      return binary(sized(1), units(1));
    case "timestamp":
      return binary("rowversion", 8);
    case "image":
    case "geometry":
    case "geography":
      return binary(name, undefined);
    default:
      return undefined;
  }
}

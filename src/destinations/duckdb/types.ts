import type { LogicalType, Storage, ValueTest } from "../../model/types.ts";
import { isCalendarDate, isFiniteNumber } from "../sql/limits.ts";

const TEXT: Storage = { type: { kind: "text" }, name: "VARCHAR" };
const INTEGERS = { 8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT" };

/** DuckDB's timestamps end in the year 294246, thirty years before PostgreSQL's. */
const isTimestamp: ValueTest = (bytes, start, end) =>
  isCalendarDate(bytes, start, end) &&
  (bytes[start + 6] !== 0x2d || bytes.toString("latin1", start, start + 6) <= "294246");
const isFiniteInterval: ValueTest = (bytes, start, end) =>
  end - start < 8 || bytes[end - 1] !== 0x79 || bytes[end - 2] !== 0x74;

export function store(type: LogicalType): Storage {
  switch (type.kind) {
    case "boolean":
    case "uuid":
    case "json":
      return { type, name: type.kind.toUpperCase() };
    case "integer":
      return { type, name: (type.unsigned ? "U" : "") + INTEGERS[type.bits] };
    case "decimal":
      if (type.precision === undefined || type.precision > 38) return TEXT;
      return { type, name: `DECIMAL(${type.precision},${type.scale ?? 0})`, holds: isFiniteNumber };
    case "float":
      return { type, name: type.bits === 32 ? "FLOAT" : "DOUBLE" };
    case "text":
      return { type, name: "VARCHAR" };
    case "binary":
      return { type, name: "BLOB" };
    case "date":
      return { type, name: "DATE", holds: isCalendarDate };
    case "time":
      return (type.precision ?? 6) > 6 ? TEXT : { type, name: "TIME" };
    case "timestamp":
    case "timestamptz":
      if ((type.precision ?? 6) > 6) return TEXT;
      return {
        type,
        name: type.kind === "timestamp" ? "TIMESTAMP" : "TIMESTAMP WITH TIME ZONE",
        holds: isTimestamp,
      };
    case "interval":
      return { type, name: "INTERVAL", holds: isFiniteInterval };
    case "array":
      return { type: { kind: "json" }, name: "JSON" };
    case "other":
      return TEXT;
  }
}

export function fits(existing: string, type: LogicalType): boolean {
  if (existing === store(type).name) return true;
  if (type.kind === "json") return existing === "VARCHAR";
  if (type.kind === "integer") {
    const wider = Object.entries({ ...INTEGERS, 128: "HUGEINT" }).filter(
      ([bits]) => Number(bits) > type.bits,
    );
    return wider.some(([, name]) => existing === name || (type.unsigned && existing === `U${name}`));
  }
  const [, precision, scale] = /^DECIMAL\((\d+),(\d+)\)$/.exec(existing) ?? [];
  return (
    type.kind === "decimal" &&
    Number(precision) >= (type.precision ?? 39) &&
    Number(scale) === (type.scale ?? 0)
  );
}

/** Makes a field of a Parquet file something that DuckDB can cast to its column's type. */
export function fromField(field: string, { kind }: LogicalType): string {
  if (kind === "binary") return `unhex(${field}[3:])`;
  return kind === "interval" ? `replace(${field}, '+', '')` : field;
}

/** An expression for a value's canonical text. */
export function canonical(value: string, type: LogicalType): string {
  const text = `${value}::varchar`;
  const dated = (plain: string, zone = "") => `
    case when not isfinite(${value}) then ${text}
         when ${value} < '0001-01-01' then replace(${plain}, ' (BC)', '') || '${zone} BC'
         else ${plain} || '${zone}' end`;
  switch (type.kind) {
    case "boolean":
      return `case ${value} when true then 't' when false then 'f' end`;
    case "decimal":
      return type.precision === type.scale ? `regexp_replace(${text}, '^(-?)\\.', '\\10.')` : text;
    case "float":
      return `case when isnan(${value}) then 'NaN' when isinf(${value}) then replace(${text}, 'inf', 'Infinity') else ${text} end`;
    case "binary":
      return `'\\x' || lower(hex(${value}))`;
    case "date":
    case "timestamp":
      return dated(text);
    case "timestamptz":
      // A cast would go through the much slower time zone library.
      return dated(`make_timestamp(epoch_us(${value}))::varchar`, "+00");
    case "interval": {
      const plural = `regexp_replace(replace(${text}, 'month', 'mon'), '(-1 (?:year|mon|day))\\b', '\\1s', 'g')`;
      return `regexp_replace(${plural}, '(-\\d+ [a-z]+ )(\\d)', '\\1+\\2', 'g')`;
    }
    default:
      return text;
  }
}

import { quoteText } from "../../drivers/mysql/quote.ts";
import type { Cell } from "../../model/batch.ts";
import type { Column } from "../../model/table.ts";
import { parseSourceType } from "./column-types.ts";

/** Makes canonical values into SQL that has the column's own type, and so compares as it does. */
export function literalsOf({ type, sourceType }: Column, use: "key" | "filter"): (value: Cell) => string {
  const { name, size, scale, charset, collation } = parseSourceType(sourceType);
  const cast = (target: string, spell = quoteText) => {
    return (value: Cell) => `CAST(${typeof value === "string" ? spell(value) : "NULL"} AS ${target})`;
  };
  switch (type.kind) {
    case "integer":
      return cast(type.unsigned ? "UNSIGNED" : "SIGNED");
    case "decimal":
      return cast(`DECIMAL(${size}, ${scale})`);
    case "float":
      // A filter compares a FLOAT(7,2) to two decimals, but a list of keys compares it exactly.
      return cast(use === "filter" && size > 0 && size <= 65 ? `DECIMAL(${size}, ${scale})` : name);
    case "date":
    case "json":
    case "uuid":
      return cast(type.kind);
    case "interval":
      return cast(`TIME(${size})`);
    case "timestamp":
    case "timestamptz":
      return cast(`DATETIME(${size})`, (value) => quoteText(value.replace("+00", "")));
    case "binary":
      return cast("BINARY", (value) => `X${quoteText(value.slice(2))}`);
    default: {
      if (!collation) return cast(name.startsWith("inet") ? name : "BINARY");
      if (use === "filter") return (value) => (typeof value === "string" ? quoteText(value) : "NULL");
      const text = cast(`CHAR CHARACTER SET ${charset}`);
      return (value) => `${text(value)} COLLATE ${collation}`;
    }
  }
}

import { z } from "zod";
import type { TableName } from "../../model/table.ts";
import { readLenientJson } from "../lenient-json.ts";
import { literalPattern, type Pattern, regexPattern } from "../patterns.ts";
import { type ColumnFilterEntry, configError } from "../rule-set.ts";
import { type Locate, validated } from "../validate.ts";

const text = z.string().nullish();
const names = z.array(z.string().min(1)).nullish();

export const columnFilterSchema = z.array(
  z.strictObject({
    database: text,
    databasePattern: text,
    schema: text,
    schemaPattern: text,
    table: text,
    tablePattern: text,
    included: names,
    includedPattern: text,
    excluded: names,
    excludedPattern: text,
  }),
);

export function readColumnFilter(file: string, encoding?: string, database?: string): ColumnFilterEntry[] {
  const { value, lineOf } = readLenientJson(file, encoding);
  return columnFilterEntries(value, (path) => `${file}:${lineOf(path)}`, database);
}

/** `database` is the source's, where it has schemas too. Entries for other databases are left out. */
export function columnFilterEntries(value: unknown, locate: Locate, database?: string): ColumnFilterEntry[] {
  const written = validated(columnFilterSchema, value, locate);
  const entries = written.flatMap((entry, index) => {
    const origin = locate([index]);
    const regex = (key: `${"database" | "schema" | "table" | "included" | "excluded"}Pattern`) => {
      const source = entry[key];
      return source ? regexPattern(source, locate([index, key])) : undefined;
    };
    const selector = (key: "database" | "schema" | "table"): Pattern | undefined => {
      const name = entry[key];
      const pattern = regex(`${key}Pattern`);
      if (name && pattern) throw configError(origin, `both ${key} and ${key}Pattern are given.`, "Keep one.");
      return name ? literalPattern(name) : pattern;
    };
    const list = (key: "included" | "excluded") =>
      entry[key]?.length
        ? entry[key].map((name, place) => ({ name, origin: locate([index, key, place]) }))
        : undefined;

    const [schema, table] = [selector("schema"), selector("table")];
    if (!schema || !table) {
      const key = schema ? "table" : "schema";
      throw configError(origin, `the entry has no ${key}.`, `Give it ${key} or ${key}Pattern.`);
    }
    const columns = {
      include: list("included"),
      includePattern: regex("includedPattern"),
      exclude: list("excluded"),
      excludePattern: regex("excludedPattern"),
    };
    if (!Object.values(columns).some(Boolean)) {
      throw configError(
        origin,
        "the entry names no column.",
        "Give it included, includedPattern, excluded or excludedPattern.",
      );
    }
    // The server finds a database in any case, so the URL may spell it differently.
    const databases = selector("database");
    const sameName = entry.database?.toLowerCase() === database?.toLowerCase();
    if (databases && database && !sameName && !databases.matches(database)) return [];
    const pattern = {
      exact: entry.schema && entry.table ? { schema: entry.schema, name: entry.table } : undefined,
      matches: (name: TableName) => schema.matches(name.schema) && table.matches(name.name),
    };
    return [{ origin, pattern, columns }];
  });
  if (written.length > 0 && entries.length === 0) {
    throw configError(
      locate([0]),
      `no entry is for the source's database, "${database}".`,
      "Correct the database's name, or take column_filter out of the config.",
    );
  }
  return entries;
}

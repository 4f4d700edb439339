import type { LogicalType } from "../../model/types.ts";

export interface NewTable {
  role: "state" | "journal" | "shadow";
  table: string;
  /** Each a name, a type and any default. */
  columns: string[];
  /** A shadow can be given one key twice, until it is published. */
  key: { name: string; type: LogicalType }[];
}

/** The statements that databases spell differently. Every name is quoted already. */
export interface Statements {
  /** These two do nothing where the object exists. */
  createSchema(schema: string): string[];
  createTable(table: NewTable): string[];
  /** `to` is the new name with its schema, and `name` without. */
  renameTable(table: string, to: string, name: string): string;
  /** Deletes the rows of `table`, under alias `t`, that meet the condition with any row of `source`, which has its alias. */
  deleteFrom(table: string, condition: string, source: string): string;
  /** Likewise updates them. */
  updateFrom(table: string, values: Map<string, string>, condition: string, source: string): string;
  /** A FROM and WHERE clause for the rows of `kept`, which has its alias, that match no row of `other` under `alias`. */
  unmatched(kept: string, other: string, alias: string, condition: string): string;
  /** Empties a large table of our own, within the transaction. */
  clear(table: string): string;
  /** A literal to compare a `timestamptz` with, from its text in UTC with no offset. */
  instant(text: string): string;

  /** Indexes the key of a table whose rows are complete. */
  addKey?(table: string, key: NewTable["key"]): string;
  dropKey?(table: string, index: string): string;
  allowNull?(table: string, column: string, type: string): string;
  /** A quicker query than a self-join for the last row of each key. `rows` is a FROM and WHERE clause. */
  lastOfEach?(list: string, rows: string, keys: string[], sequence: string): string;
}

export function assignments(values: Map<string, string>, prefix = ""): string {
  return [...values].map(([name, value]) => `${prefix}${name} = ${value}`).join(", ");
}

export function primaryKey(key: NewTable["key"]): string {
  return `primary key (${key.map(({ name }) => name).join(", ")})`;
}

export const STANDARD: Statements = {
  createSchema: (schema) => [`create schema if not exists ${schema}`],
  createTable: ({ table, columns }) => [`create table if not exists ${table} (${columns.join(", ")})`],
  renameTable: (table, _to, name) => `alter table ${table} rename to ${name}`,
  deleteFrom: (table, condition, source) => `delete from ${table} t using ${source} where ${condition}`,
  updateFrom: (table, values, condition, source) =>
    `update ${table} t set ${assignments(values)} from ${source} where ${condition}`,
  unmatched: (kept, other, alias, condition) =>
    `from ${kept} where not exists (select 1 from ${other} ${alias} where ${condition})`,
  instant: (text) => `'${text}+00:00'`,
  clear: (table) => `delete from ${table}`,
};

import type { TableName } from "../../model/table.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import { mergeWindow } from "./merge.ts";
import { fold } from "./names.ts";
import { Reduction, type Window } from "./reduction.ts";
import { type Replacement, replaceRows } from "./replacement.ts";

/** Shows that a statement which cannot be repeated has run. It is about a column, the key's index, or else the table. */
export interface Trace {
  table: TableName;
  column?: string;
  keyed?: boolean;
  exists: boolean;
}

/** One part of a table's step. Plain JSON, so that a step can be stored and then finished after a crash. */
export type Action =
  /** Without a `trace`, a run of these can be repeated from its first. */
  | { kind: "ddl"; sql: string; trace?: Trace }
  | { kind: "dml"; statements: string[] }
  | { kind: "merge"; window: Window }
  | { kind: "replace"; replacement: Replacement };

export function ddl(statements: string | string[], trace?: Trace): Action[] {
  return [statements].flat().map((sql) => ({ kind: "ddl", sql, trace }));
}

export async function perform(dialect: Dialect, session: SqlSession, action: Action): Promise<void> {
  switch (action.kind) {
    case "ddl":
      return void (await session.run(action.sql));
    case "dml":
      for (const sql of action.statements) await session.run(sql);
      return;
    case "merge":
      return mergeWindow(session, new Reduction(dialect, action.window), "shadow");
    case "replace":
      return replaceRows(dialect, session, action.replacement);
  }
}

export async function hasRun(dialect: Dialect, session: SqlSession, trace: Trace): Promise<boolean> {
  const { table, column, keyed, exists } = trace;
  const columns = await session.describe(table);
  if (keyed) return (columns ?? []).some(({ keyIndex }) => keyIndex) === exists;
  if (column === undefined) return (columns !== undefined) === exists;
  return (columns ?? []).some(({ name }) => fold(dialect, name) === fold(dialect, column)) === exists;
}

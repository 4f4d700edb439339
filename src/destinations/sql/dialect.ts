import type { Batch, Cell } from "../../model/batch.ts";
import type { QueryResult } from "../../model/destination.ts";
import type { TableName, TargetColumn } from "../../model/table.ts";
import type { LogicalType, Storage } from "../../model/types.ts";

/** Rows for one table. With a `sequence`, they are changes, and get the journal's own columns too. */
export interface Rows {
  batch: Batch;
  sequence?: number;
}

/** A column as the database has it. */
export interface ExistingColumn {
  name: string;
  type: string;
}

export interface SqlSession {
  /** Returns how many rows it changed. */
  run(sql: string): Promise<number>;
  /** For a few rows of our own. */
  rows(sql: string): Promise<Cell[][]>;
  transaction<T>(work: () => Promise<T>): Promise<T>;
  /** Undefined if there is no such table. */
  describe(table: TableName): Promise<ExistingColumn[] | undefined>;
  /** Adds rows in bulk. */
  load(table: TableName, columns: TargetColumn[], rows: Rows[]): Promise<void>;
  /** Yields a query's rows in canonical form. It has exactly these columns, under their names. */
  scan(select: string, columns: TargetColumn[]): AsyncIterable<Batch>;
}

/** What one database does in its own way. */
export interface Dialect {
  readonly identifiers: "preserve" | "upper";
  readonly retainMilliseconds: number;
  /** A type for text of any length, and an expression for the present time as a timestamp in UTC. */
  readonly longText: string;
  readonly now: string;

  store(type: LogicalType, role: { key: boolean }): Storage;
  /** Whether a column that someone else made keeps every value of this type, and gives it back the same. */
  fits(existing: ExistingColumn, type: LogicalType, role: { key: boolean }): boolean;
  quoteName(name: string): string;
  quoteTable(table: TableName): string;
  quoteText(text: string): string;
  /** True where both are NULL, too. */
  same(one: string, other: string): string;
  /** An expression that is equal for two values only if they are the very same. */
  exact(value: string, type: LogicalType): string;
  /** Changes a column's type. A value that does not fit becomes NULL. */
  retype(table: string, column: string, type: string): string;

  /** Lends the connection. For reading only, it is undefined if the database is yet to be made. */
  open(access: "read" | "write"): Promise<{ session: SqlSession; release(): void } | undefined>;
  query(sql: string): Promise<QueryResult>;
  close(): Promise<void>;
}

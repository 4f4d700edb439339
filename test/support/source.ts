import type { Row } from "./rows.ts";

/** A fresh database to replicate from. Each kind is one file in `sources/`. */
export interface TestSource {
  /** For a role with no more rights than the manual asks for. */
  url: string;
  /** The schema of tables that are created without one. */
  schema: string;
  /** The column type for text of any length. */
  largeText: string;
  /** The log keeps only the net effect of several changes to a row. */
  netChanges?: boolean;

  /** Runs any number of statements, as the application would. */
  run(sql: string): Promise<void>;
  query(sql: string): Promise<Row[]>;
  /** Commits the statements together. */
  transaction(statements: string[]): Promise<void>;
  /** Does what the owner must do for new tables before they can be followed. Safe to repeat. */
  prepareTables?(): Promise<void>;
  close(): Promise<void>;
}

export type SourceKind<Source extends TestSource = TestSource> = () => Promise<Source>;

import type { TableId, TableName, TargetColumn } from "../../model/table.ts";
import type { Rows, SqlSession } from "./dialect.ts";
import type { Entry, Progress, Stored } from "./state-store.ts";

/** The rows of one append for one journal or shadow. */
export interface Load {
  table: TableId;
  into: TableName;
  columns: TargetColumn[];
  rows: Rows[];
}

/** One append. Plain JSON. */
export interface Manifest {
  epoch: number;
  /** One more than that of the manifest before, whatever its epoch. The first is 1. */
  number: number;
  progress: Progress;
  entries: Entry[];
  /** Whatever the dialect needs to find the rows again. */
  files?: unknown;
}

/**
 * Appends as files, for a database in which a statement costs much more than a file. They land in
 * the journals and shadows just before anything reads those: a merge, a step, a scan or a claim.
 */
export interface Staging {
  /** Stores the rows, then the manifest, which is the commit. Returns the manifest as it was stored. */
  put(manifest: Manifest, loads: Load[]): Promise<Manifest>;
  /** The unbroken chain of manifests that follows number `after`, written under `epoch` or, during a claim, before it. */
  waiting(session: SqlSession, since: { after: number; epoch: number }): Promise<Manifest[]>;
  /** Copies the rows of the `wanted` tables, in the open transaction. Use `forTable` for each. */
  land(session: SqlSession, manifests: Manifest[], wanted: (table: TableId) => boolean): Promise<void>;
  /** Follows every commit in SQL. The manifests up to `stored.progress.manifest` have landed, and can go. */
  committed(stored: Stored): Promise<void>;
  /** The latest state, staged appends included, without a statement that costs. */
  read?(): Promise<Stored | undefined>;
}

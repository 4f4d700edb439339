import type { ShapedState } from "../../model/destination.ts";
import type { TableName, Target, TargetColumn } from "../../model/table.ts";
import type { Dialect } from "./dialect.ts";
import { derivedName } from "./names.ts";

/** The columns that every journal has before the table's own. */
export const SEQUENCE = "_rowsift_seq";
export const OPERATION = "_rowsift_op";
export const COMMITTED_AT = "_rowsift_committed_at";
/** The places of the table's columns that the source did not send, from 1, as in `,2,5,`. */
export const UNKNOWN_COLUMNS = "_rowsift_unknown";

export const JOURNAL_COLUMNS: TargetColumn[] = [
  { id: SEQUENCE, name: SEQUENCE, type: { kind: "integer", bits: 64 } },
  { id: OPERATION, name: OPERATION, type: { kind: "text", length: 8 } },
  { id: COMMITTED_AT, name: COMMITTED_AT, type: { kind: "timestamptz" } },
  { id: UNKNOWN_COLUMNS, name: UNKNOWN_COLUMNS, type: { kind: "text" } },
];

/** By `Op`. A Before row is never delivered. */
export const OPERATION_NAMES = ["insert", "update", "delete", "leave", "", "truncate"];

export interface Journal extends TableName {
  /** Column names by id. */
  columns: Record<string, string>;
}

/** A column that keeps the values of one that the source has dropped. */
export type SetAside = Pick<TargetColumn, "id" | "name">;

/** What exists in the database for one source table. Plain JSON, stored beside the table's state. */
export interface Layout {
  /** The table that readers see, once rowsift has made or adopted it. */
  live?: Target;
  /** Its columns are someone else's choice. */
  adopted?: boolean;
  aside?: SetAside[];
  /** The load under way, and the ids of the columns whose old values must not outlive it. */
  shadow?: { table: TableName; target: Target; forget: string[] };
  /** Oldest first. Changes go to the last. */
  journals: Journal[];
  /** Journal rows up to this number were applied along with a load. */
  base: number;
}

/** The shape of the active journal, and of the table that it is merged into. */
export function currentTarget(layout: Layout): Target {
  return (layout.shadow?.target ?? layout.live) as Target;
}

export function activeJournal(layout: Layout): Journal {
  return layout.journals[layout.journals.length - 1];
}

/** A table that is removed and put back within a second must not take the name of an `earlier` journal. */
export function journalFor(dialect: Dialect, state: ShapedState, earlier: Journal[]): Journal {
  const { target, addedAt, generation } = state;
  const name = derivedName(dialect, target.name, `_JOURNAL_${addedAt}_${generation}`);
  const columns = Object.fromEntries(target.columns.map(({ id, name }) => [id, name]));
  const journal = { schema: target.schema, name, columns };
  const taken = earlier.some((each) => samePlace(each, journal));
  return taken ? journalFor(dialect, { ...state, addedAt: addedAt + 1 }, earlier) : journal;
}

export function shadowFor(dialect: Dialect, { target, addedAt }: ShapedState): TableName {
  return { schema: target.schema, name: derivedName(dialect, target.name, `_LOADING_${addedAt}`) };
}

export function samePlace(one: TableName | undefined, other: TableName): boolean {
  return one?.schema === other.schema && one.name === other.name;
}

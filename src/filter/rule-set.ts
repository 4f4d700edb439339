import { RowsiftError } from "../model/errors.ts";
import type { MetadataColumns, TableId, Target } from "../model/table.ts";
import type { LogicalType } from "../model/types.ts";
import type { SkipRule } from "./kfs/index.ts";
import { nearest } from "./nearest.ts";
import type { Pattern, TablePattern } from "./patterns.ts";
import type { Mask, Operation } from "./plan.ts";
import type { Condition } from "./where/index.ts";

/** A name as the user wrote it, and where: `file:line`. */
export interface Named {
  name: string;
  origin: string;
}

/** What one entry says about columns. */
export interface ColumnRules {
  include?: Named[];
  includePattern?: Pattern;
  exclude?: Named[];
  excludePattern?: Pattern;
  masks?: (Named & { mask: Mask })[];
  renames?: (Named & { to: string })[];
  types?: (Named & { type: LogicalType })[];
}

/** The options of which the most specific entry's value wins. */
export interface TableSettings {
  as?: { schema?: string; name: string };
  key?: Named[];
  deletes?: "hard" | "soft";
  ifExists?: Target["ifExists"];
  noKey?: "stop" | "append";
  newColumns?: "add" | "ignore" | "stop";
  droppedColumns?: Target["droppedColumns"];
  truncate?: "apply" | "ignore";
  operations?: Operation[];
  unrepresentable?: "stop" | "null";
  load?: boolean;
}

/** `defaults`, or one entry of `tables`. */
export interface Entry {
  origin: string;
  /** Absent for `defaults`. */
  pattern?: TablePattern;
  /** "all" is `where: "true"`, which satisfies `require_filter`. */
  where?: Condition | "all";
  columns: ColumnRules;
  settings: TableSettings;
}

/** One entry of an Openflow column filter. */
export interface ColumnFilterEntry {
  origin: string;
  pattern: TablePattern;
  columns: ColumnRules;
}

/** A config's rules, parsed, before they have met a catalogue. */
export interface RuleSet {
  defaults: Entry;
  tables: (Entry & { pattern: TablePattern })[];
  excluded: { pattern: TablePattern; origin: string }[];
  skipRules: SkipRule[];
  columnFilter: ColumnFilterEntry[];
  requireFilter: boolean;
  maskKey?: string;
  identifiers?: "preserve" | "upper" | "lower";
  metadata: MetadataColumns;
}

export function configError(origin: string, cause: string, remedy: string): RowsiftError {
  return new RowsiftError({ code: "CONFIG_INVALID", cause: `${origin}: ${cause}`, remedy, usage: true });
}

/** The rules do not fit this table. */
export function ruleError(table: TableId, code: string, cause: string, remedy: string): RowsiftError {
  return new RowsiftError({ code, scope: { table }, cause, remedy, usage: true });
}

export function suggestion(name: string, known: string[], otherwise: string): string {
  const twin = known.find((other) => other.normalize() === name.normalize());
  if (twin) return `Copy "${twin}" from here: it looks the same, but its accents are encoded in another way.`;
  const near = nearest(name, known);
  return near === undefined ? otherwise : `Did you mean "${near}"?`;
}

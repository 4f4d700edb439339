import { createHash } from "node:crypto";
import { RowsiftError } from "../../model/errors.ts";
import type { AppliedRules } from "../../model/state.ts";
import type { Column, Table } from "../../model/table.ts";
import type { TableSettings } from "../rule-set.ts";
import { type ColumnChoice, isDelivered, namedColumns, STRENGTH, type Treatment } from "./choose.ts";

interface Remembered {
  id: string;
  name: string;
  treatment: Treatment;
}

/** What `AppliedRules.memory` holds. */
export interface Memory {
  /** A digest of the column rules. When it differs, the user has edited them. */
  rules: string;
  origin?: string;
  columns: Remembered[];
  /** `replaced` counts the times that a column which it reads was dropped and added again. */
  filter?: { sql: string; columns: Column[]; replaced: number };
}

/** The table has changed under rules that were right. That is no fault of the config's. */
export function drift(table: Table, code: string, cause: string, remedy: string): RowsiftError {
  return new RowsiftError({ code, scope: { table: table.id }, cause, remedy });
}

/** A table that was made anew numbers its columns anew. */
export function idsCarryOver(table: Table, memory: Memory): boolean {
  return table.stableColumnIds && table.origin === memory.origin;
}

/** The ids of the columns that stay out only because they came later, and not by a rule. */
export function ignoredColumns({ memory }: AppliedRules): string[] {
  const columns = memory ? (JSON.parse(memory) as Memory).columns : [];
  return columns.filter(({ treatment }) => treatment === "ignored").map(({ id }) => id);
}

/** Decides each column's treatment in the light of what the table's columns were before. */
export class ColumnHistory {
  readonly digest: string;
  private readonly edited: boolean;
  private readonly byId: boolean;

  constructor(
    private readonly table: Table,
    private readonly choice: ColumnChoice,
    private readonly newColumns: TableSettings["newColumns"],
    private readonly memory?: Memory,
  ) {
    // Moving a rule to another line, or reordering a list, is no edit.
    const layers = choice.layers
      .filter(({ rules }) => namedColumns(rules).length > 0 || rules.includePattern || rules.excludePattern)
      .map(({ rules }) =>
        JSON.stringify(rules, (key, value) => {
          if (key === "origin") return undefined;
          return Array.isArray(value) ? value.toSorted((a, b) => (a.name < b.name ? -1 : 1)) : value;
        }),
      );
    this.digest = createHash("sha256").update(`${newColumns} ${layers.sort()}`).digest("base64url");
    this.edited = memory?.rules !== this.digest;
    this.byId = memory !== undefined && idsCarryOver(table, memory);
  }

  /** Throws if a column that the rules name was there before, and has gone or been renamed. */
  checkNamed(): void {
    if (!this.memory || this.edited) return;
    const { table } = this;
    for (const { name, origin } of this.choice.named) {
      const before = this.memory.columns.find((column) => column.name === name);
      if (!before) continue;
      const now = this.byId ? table.columns.find(({ id }) => id === before.id) : undefined;
      if (now && now.name !== name) {
        throw drift(
          table,
          "RULE_COLUMN_RENAMED",
          `${origin}: the rules name column "${name}" of ${table.id}, which was renamed to "${now.name}".`,
          `Say in the table's column rules what is to become of "${now.name}".`,
        );
      }
      if (!table.columns.some((column) => column.name === name)) {
        throw drift(
          table,
          "RULE_COLUMN_MISSING",
          `${origin}: the rules name column "${name}" of ${table.id}, which is gone.`,
          "Edit the table's column rules: give the column's new name, or remove the rule if it was dropped.",
        );
      }
    }
  }

  /** Throws if a value that was held back could now get out under another name. */
  treatments(key: string[]): Treatment[] {
    const { table, choice, memory } = this;
    const ruled = table.columns.map(({ name }) => choice.treatment(name, key.includes(name)));
    if (!memory) return ruled;

    const masks = ruled.some((treatment) => treatment !== "clear" && treatment !== "excluded");
    const policy = this.newColumns ?? (masks || choice.includes ? "ignore" : "add");
    const earlier = new Map(memory.columns.map((column) => [this.byId ? column.id : column.name, column]));
    const held = memory.columns.filter(({ treatment }) => treatment !== "clear");
    const treatments = table.columns.map((column, place): Treatment => {
      const treatment = ruled[place];
      if (!isDelivered(treatment)) return treatment;
      const before = earlier.get(this.byId ? column.id : column.name);
      const wanted = key.includes(column.name) || choice.asksFor(column.name);
      // The default turns to `add` when the last mask goes, which is no wish for this column.
      if (!wanted && before?.treatment === "ignored" && this.newColumns !== "add") return "ignored";
      if (!wanted && !before && policy === "ignore") return "ignored";
      if (!wanted && !before && policy === "stop") throw this.unwanted(column);
      if (this.edited && wanted) return treatment;

      // Without ids, a new name may be any of the held columns.
      const suspects = before ? [before] : this.byId ? [] : held;
      const exposed = suspects.find((old) => STRENGTH[treatment] < this.protection(old));
      if (exposed) throw this.leak(column.name, exposed.name);
      return treatment;
    });
    if (!this.byId && !this.edited) this.checkOrder(memory, treatments);
    return treatments;
  }

  /** How far the column would still be held back, had it kept its name. */
  private protection({ name, treatment }: Remembered): number {
    const byOldName = this.edited ? this.choice.treatment(name, false) : treatment;
    return Math.min(STRENGTH[treatment], STRENGTH[byOldName]);
  }

  /** Without ids, two columns that swap names show only as a change of order. */
  private checkOrder(memory: Memory, treatments: Treatment[]): void {
    const names = this.table.columns.map(({ name }) => name);
    const before = memory.columns.filter(({ name }) => names.includes(name));
    const after = names.filter((name) => before.some((old) => old.name === name));
    for (const [place, name] of after.entries()) {
      const old = before[place];
      if (old.name !== name && STRENGTH[treatments[names.indexOf(name)]] < STRENGTH[old.treatment]) {
        throw this.leak(name, old.name);
      }
    }
  }

  private leak(name: string, oldName: string): RowsiftError {
    if (name === oldName) {
      return drift(
        this.table,
        "HELD_COLUMN_IN_KEY",
        `Column "${name}" of ${this.table.id}, which the rules held back, has become part of the key.`,
        "A key is always delivered. Give the column the hash mask, or name it in columns.include.",
      );
    }
    return drift(
      this.table,
      "HELD_COLUMN_RENAMED",
      `Column "${name}" of ${this.table.id} ${this.byId ? "is" : "may be"} the former "${oldName}", which the rules held back.`,
      `Exclude or mask "${name}". To deliver it, name it in columns.include; include_pattern: ".*" keeps the other columns.`,
    );
  }

  private unwanted({ name }: Column): RowsiftError {
    return drift(
      this.table,
      "NEW_COLUMN",
      `${this.table.id} has a new column, "${name}", and new_columns is stop.`,
      "Name it in the table's include, exclude or mask, or change new_columns.",
    );
  }
}

import type { Table } from "../../model/table.ts";
import type { Mask } from "../plan.ts";
import { type ColumnRules, type Named, ruleError, suggestion } from "../rule-set.ts";

/** What becomes of a column. "ignored" is for one that came later, under `new_columns: ignore`. */
export type Treatment = "clear" | Mask | "excluded" | "ignored";

/** How much each treatment holds back. */
export const STRENGTH: Record<Treatment, number> = {
  clear: 0,
  hash: 1,
  redact: 2,
  nullify: 3,
  excluded: 3,
  ignored: 3,
};

export function isDelivered(treatment: Treatment): treatment is "clear" | Mask {
  return treatment !== "excluded" && treatment !== "ignored";
}

/** One entry's column rules, as they reach a table. */
export interface Layer {
  rules: ColumnRules;
  /** The entry covers many tables, so a column that it names need not be in each. */
  shared: boolean;
  /** Openflow keeps a key column that its filter excludes, where our own rules refuse. */
  keepsKeys?: boolean;
}

export function namedColumns({ include, exclude, masks, renames, types }: ColumnRules): Named[] {
  return [include, exclude, masks, renames, types].flatMap((names) => names ?? []);
}

/** All the column rules that reach a table, by column name. Later layers are more specific. */
export class ColumnChoice {
  constructor(readonly layers: Layer[]) {}

  treatment(name: string, isKey: boolean): Treatment {
    if (!isKey && this.layers.some(({ rules }) => leavesOut(rules, name))) return "excluded";
    const masks = this.layers.flatMap(({ rules }) => about(rules.masks, name)).map(({ mask }) => mask);
    return masks.sort((a, b) => STRENGTH[b] - STRENGTH[a])[0] ?? "clear";
  }

  renamed(name: string): string {
    return this.layers.flatMap(({ rules }) => about(rules.renames, name)).at(-1)?.to ?? name;
  }

  override(name: string) {
    return this.layers.flatMap(({ rules }) => about(rules.types, name)).at(-1);
  }

  /** True if the user has asked for this very column, and not by a pattern. */
  asksFor(name: string): boolean {
    return this.layers.some(({ rules }) => has(rules.include, name) || has(rules.masks, name));
  }

  get named(): Named[] {
    return this.layers.flatMap(({ rules }) => namedColumns(rules));
  }

  get includes(): boolean {
    return this.layers.some(({ rules }) => rules.include || rules.includePattern);
  }

  /** Throws if a rule names a column that the table lacks, or does to the key what it must not. */
  check(table: Table, key: string[]): void {
    const names = table.columns.map(({ name }) => name);
    const present = new Set(names);
    const fold = (name: string) => name.normalize().trim().toLowerCase();
    const folded = new Set(names.map(fold));
    for (const { rules, shared, keepsKeys } of this.layers) {
      for (const named of namedColumns(rules)) {
        // `ssn` beside a column `SSN` is a slip, not a rule for some other table.
        const forOtherTables = shared && !folded.has(fold(named.name));
        if (!present.has(named.name) && !forOtherTables) throw unknownColumn(table, named);
      }
      const excluded = keepsKeys ? undefined : rules.exclude?.find(({ name }) => key.includes(name));
      const masked = rules.masks?.find(({ name, mask }) => mask !== "hash" && key.includes(name));
      const offence = excluded ?? masked;
      if (offence) {
        throw ruleError(
          table.id,
          excluded ? "KEY_COLUMN_EXCLUDED" : "KEY_COLUMN_MASKED",
          `${offence.origin}: "${offence.name}" is part of the key of ${table.id}, which must tell its rows apart.`,
          "Keep the column, or give it the hash mask.",
        );
      }
    }
  }
}

export function unknownColumn(table: Table, { name, origin }: Named) {
  const names = table.columns.map((column) => column.name);
  return ruleError(
    table.id,
    "UNKNOWN_COLUMN",
    `${origin}: ${table.id} has no column "${name}".`,
    suggestion(name, names, "Correct the name, or remove the rule."),
  );
}

function about<Rule extends Named>(rules: Rule[] | undefined, name: string): Rule[] {
  return rules?.filter((rule) => rule.name === name) ?? [];
}

function has(rules: Named[] | undefined, name: string): boolean {
  return about(rules, name).length > 0;
}

function leavesOut({ include, includePattern, exclude, excludePattern }: ColumnRules, name: string): boolean {
  if (has(exclude, name) || excludePattern?.matches(name)) return true;
  return Boolean(include || includePattern) && !has(include, name) && !includePattern?.matches(name);
}

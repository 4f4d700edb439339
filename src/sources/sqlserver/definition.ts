import type { Table } from "../../model/table.ts";
import type { Declared } from "./types.ts";

export interface ColumnFacts extends Declared {
  /** Why its values cannot be copied, as the end of a sentence. */
  obstacle?: string;
}

/** What `Table.fingerprint` holds. */
export interface Facts {
  columns: ColumnFacts[];
  /** The version at which tracking began. TRUNCATE resets it. Null while the table is not tracked. */
  begin: string | null;
  /** When the internal change table was made, if the login may see that. */
  trackedAt: string | null;
  /**
   * The table had rows while `begin` was still the database's version. A TRUNCATE before the next
   * tracked write resets `begin` to what it already is, and only the loss of those rows shows it.
   */
  populated?: true;
}

export function factsOf(table: Table): Facts {
  return JSON.parse(table.fingerprint);
}

export function withFacts(table: Table, facts: Facts): Table {
  return { ...table, fingerprint: JSON.stringify(facts) };
}

/** Why rows read under `known` cannot be kept right under `current`, if so. */
export function differenceOf(known: Table, current: Table | undefined): string | undefined {
  if (current?.id !== known.id) return "it was dropped or renamed";
  const [before, after] = [known, current].map(factsOf);
  const shape = (table: Table, facts: Facts) =>
    JSON.stringify([table.columns.map(({ id, name }) => [id, name]), table.key, facts.columns]);
  if (shape(known, before) !== shape(current, after)) return "its columns changed";
  if (before.begin !== after.begin || before.trackedAt !== after.trackedAt) {
    return "it was truncated, or its change tracking was switched off";
  }
  return undefined;
}

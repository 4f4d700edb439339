import { RowsiftError } from "../model/errors.ts";
import type { Column, Table } from "../model/table.ts";
import { drift, idsCarryOver, type Memory } from "./columns/history.ts";
import type { PlanContext } from "./plan.ts";
import { bindConditions, type Condition } from "./where/index.ts";

/** Binds a table's filter in the light of the columns that it read before. */
export function bindFilter(table: Table, conditions: Condition[], context: PlanContext, memory?: Memory) {
  const attempt = (columns: Column[]) => {
    try {
      return bindConditions(conditions, { ...table, columns }, context);
    } catch (error) {
      if (error instanceof RowsiftError) return error;
      throw error;
    }
  };
  const named = (name: string) => table.columns.find((column) => column.name === name);
  const bound = attempt(table.columns);
  if (bound instanceof RowsiftError) {
    // If the filter fits with the lost columns put back, it is not misspelt.
    const lost = memory?.filter?.columns.filter(({ name }) => !named(name)) ?? [];
    if (lost.length === 0 || attempt([...table.columns, ...lost]) instanceof RowsiftError) throw bound;
    throw dropped(table, lost[0]);
  }
  if (!bound) return undefined;

  const { sql } = bound.filter;
  const before = memory?.filter?.sql === sql ? memory.filter : undefined;
  let replaced = before?.replaced ?? 0;
  if (memory && before && idsCarryOver(table, memory)) {
    const displaced = before.columns.filter(({ id, name }) => named(name)?.id !== id);
    const renamed = displaced.find(({ id }) => table.columns.some((column) => column.id === id));
    if (renamed) throw dropped(table, renamed);
    if (displaced.length > 0) replaced++;
  }
  return {
    ...bound,
    // The same text over another column is another filter, by which the stored rows were never judged.
    applied: replaced === 0 ? sql : `${sql} /* columns replaced: ${replaced} */`,
    remembered: { sql, columns: bound.filter.columns.map((place) => table.columns[place]), replaced },
  };
}

function dropped(table: Table, { name }: Column): RowsiftError {
  return drift(
    table,
    "FILTER_COLUMN_DROPPED",
    `The filter on ${table.id} reads column "${name}", which was dropped or renamed.`,
    "Edit the filter, then send SIGHUP to rowsift or start it again.",
  );
}

import { type Batch, type Cell, Op } from "../../src/model/batch.ts";
import { batchOf } from "../../src/model/batch-builder.ts";
import type { Selection, Table } from "../../src/model/table.ts";
import {
  type Cells,
  type Change,
  type Definition,
  filterOf,
  idOf,
  isKeyed,
  matches,
  type Row,
} from "./database.ts";
import type { Name, Setup } from "./history.ts";

export function tableOf(name: Name, definition: Definition, { judge }: Setup): Table {
  const comparison = judge === "evaluate" ? "source" : "ordered";
  return {
    id: idOf(name),
    schema: "public",
    name,
    origin: String(definition.origin),
    columns: definition.columns.map((column) => ({
      ...column,
      type: { kind: "text" },
      sourceType: "text",
      comparison,
    })),
    stableColumnIds: true,
    key: isKeyed(name) ? ["id"] : [],
    oldRows: isKeyed(name) ? "key" : "whole",
    fingerprint: JSON.stringify(definition),
  };
}

export function matching({ filter }: Selection, rows: Row[]): Row[] {
  const parsed = filterOf(filter?.sql);
  return rows.filter(({ cells }) => matches(parsed, cells));
}

export function batchFor({ table, columns }: Selection, rows: Row[]): Batch {
  const cellsOf = ({ cells }: Row): Cell[] =>
    table.columns.map(({ id }, place) => (columns.includes(place) ? (cells[id] ?? null) : undefined));
  return batchOf(table.columns.length, rows.map(cellsOf));
}

/** As PostgreSQL logs it: of an old row only the key, and NULL for the rest. */
export function imagesOf(
  { id, table, old, now, untouched }: Change,
  selection: Selection,
  filtersStream: boolean,
) {
  const keyed = isKeyed(table);
  const filter = filtersStream ? filterOf(selection.filter?.sql) : undefined;
  const image = (op: Op, cells: Cells, time = id) => ({ op, cells, time });
  if (!old && !now) return [image(Op.Truncate, {})];
  if (!keyed && filter) {
    const out = old && matches(filter, old) ? [image(now ? Op.Leave : Op.Delete, old, id - 1)] : [];
    return [...out, ...(now && matches(filter, now) ? [image(Op.Insert, now)] : [])];
  }
  const before = keyed ? { id: old?.id } : (old as Cells);
  if (!now) return [image(Op.Delete, before)];
  const moved = old && (!keyed || old.id !== now.id);
  if (!matches(filter, now))
    return [...(moved ? [image(Op.Leave, before, id - 1)] : []), image(Op.Leave, { id: now.id })];
  const cells = { ...now };
  if (!filtersStream) for (const column of untouched) cells[column] = undefined;
  return [...(moved ? [image(Op.Before, before, id - 1)] : []), image(old ? Op.Update : Op.Insert, cells)];
}

import type { Column, Table } from "../../model/table.ts";
import { type Fingerprint, fingerprintOf } from "./definition.ts";
import type { Relation } from "./pgoutput.ts";

/** Whether a copy of `old` stays right when it takes on `now` without a load. New partitions aside. */
export function continues(old: Table, now: Table): boolean {
  const before = fingerprintOf(old);
  const after = fingerprintOf(now);
  const added = now.columns.filter(({ id }) => !before.columns[id]);
  const dropped = old.columns.filter(({ id }) => !after.columns[id]);
  const kept = old.columns.filter(({ id }) => after.columns[id]);
  const keyIds = (table: Table) =>
    table.key.map((key) => table.columns.find(({ name }) => name === key)?.id).join();
  const meaning = (table: Table, id: string) => {
    const { typeOid, modifier, collation } = fingerprintOf(table).columns[id];
    return [typeOid, modifier, collation, table.columns.find((column) => column.id === id)?.unlogged].join();
  };
  const moved = Object.keys(before.files).some((oid) => before.files[oid] !== after.files[oid]);
  // A new file with untouched columns is VACUUM FULL, which changes no value, or TRUNCATE, which is
  // streamed. That of a single partition is not.
  const touched =
    added.length > 0 || kept.some(({ id }) => before.columns[id].version !== after.columns[id].version);
  return (
    old.id === now.id &&
    old.oldRows === now.oldRows &&
    keyIds(old) === keyIds(now) &&
    before.membership === after.membership &&
    kept.every(({ id }) => meaning(old, id) === meaning(now, id)) &&
    Object.entries(before.spellings).every(
      ([oid, spelling]) => (after.spellings[oid] ?? spelling) === spelling,
    ) &&
    !(moved && (after.partitioned || touched)) &&
    // The stream gives no column numbers. Only while the width moves one way does it tell them.
    after.slots - before.slots === added.length &&
    !(added.length > 0 && dropped.length > 0) &&
    added.every(({ id, unlogged }) => !unlogged && !after.columns[id].backfilled)
  );
}

export function sameColumns(old: Table, now: Table): boolean {
  const list = (table: Table) => JSON.stringify(table.columns.map(({ id, name }) => [id, name]));
  return list(old) === list(now);
}

const logged = (table: Table) => table.columns.filter(({ unlogged }) => !unlogged);

/**
 * The definition that rows of this relation have, on the way from `current` to `latest`, where the
 * one `continues` as the other. Undefined if that cannot be told.
 */
export function definitionOf(relation: Relation, current: Table, latest: Table): Table | undefined {
  const width = relation.columns.length;
  const named = (columns: Column[]) =>
    columns.length === width && columns.every(({ name }, place) => name === relation.columns[place].name);
  const typed = (table: Table) =>
    logged(table).every(({ id }, place) => {
      const { typeOid, modifier } = fingerprintOf(table).columns[id];
      return typeOid === relation.columns[place].typeOid && modifier === relation.columns[place].modifier;
    });

  let table: Table | undefined;
  if (named(logged(current))) table = current;
  else if (width === logged(latest).length) table = latest;
  else if (width === logged(current).length) table = current;
  else if (width > logged(current).length && width < logged(latest).length) {
    table = withOnly(
      latest,
      latest.columns.slice(0, current.columns.length + width - logged(current).length),
    );
  }
  return table && typed(table) ? table : undefined;
}

/** The table as it was before its last columns were added. */
function withOnly(latest: Table, columns: Column[]): Table {
  const whole = fingerprintOf(latest);
  const fingerprint: Fingerprint = {
    ...whole,
    slots: whole.slots - (latest.columns.length - columns.length),
    columns: Object.fromEntries(columns.map(({ id }) => [id, whole.columns[id]])),
  };
  return { ...latest, columns, fingerprint: JSON.stringify(fingerprint) };
}

/** Where the relation's columns stand among the table's. */
export function placesOf(table: Table): number[] {
  return table.columns.flatMap(({ unlogged }, place) => (unlogged ? [] : [place]));
}

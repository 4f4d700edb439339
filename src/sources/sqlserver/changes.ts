import { quoteTable } from "../../drivers/sqlserver/quote.ts";
import type { Row, Session } from "../../drivers/sqlserver/session.ts";
import { type Batch, Op } from "../../model/batch.ts";
import { BatchBuilder } from "../../model/batch-builder.ts";
import { type Layout, sameKey, selectList } from "./layout.ts";

const TABLES_PER_PROBE = 100;

/** A watched table, and the version after which its changes are wanted. */
export interface Backlog {
  layout: Layout;
  since: bigint;
}

function changeTable({ table }: Layout, parameter = 0): string {
  return `CHANGETABLE(CHANGES ${quoteTable(table)}, @p${parameter}) AS c`;
}

/** Those that have any change, found without a round trip for each. */
export async function withChanges(session: Session, backlogs: Backlog[]): Promise<Backlog[]> {
  const changed = [];
  for (let from = 0; from < backlogs.length; from += TABLES_PER_PROBE) {
    const some = backlogs.slice(from, from + TABLES_PER_PROBE);
    const probes = some.map(
      ({ layout }, index) => `SELECT ${index} WHERE EXISTS (SELECT 1 FROM ${changeTable(layout, index)})`,
    );
    const statement = { sql: probes.join(" UNION ALL "), parameters: some.map(({ since }) => since) };
    for (const [index] of await session.query(statement)) changed.push(some[Number(index)]);
  }
  return changed;
}

async function finds(session: Session, from: string, since: bigint): Promise<boolean> {
  const rows = await session.query({ sql: `SELECT TOP (1) 1 FROM ${from}`, parameters: [since] });
  return rows.length > 0;
}

/** Whether any row has been there since that version. After a TRUNCATE none has. */
export function hasOlderRow(session: Session, { layout, since }: Backlog): Promise<boolean> {
  const from = `${quoteTable(layout.table)} AS t LEFT JOIN ${changeTable(layout)} ON ${sameKey(layout.key, "t", "c")}
WHERE c.SYS_CHANGE_CREATION_VERSION IS NULL OR c.SYS_CHANGE_CREATION_VERSION <= @p0`;
  return finds(session, from, since);
}

/**
 * Whether a key may now be spelled otherwise, as in `a` to `A` where case is ignored. That is tracked
 * as a delete and an insert of one key, and the old spelling, which the copy holds, is not told.
 */
export async function mayBeRespelled(session: Session, { layout, since }: Backlog): Promise<boolean> {
  if (!layout.key.some(({ collation }) => /_(CI|AI)(_|$)/i.test(collation ?? ""))) return false;
  const from = `${changeTable(layout)} WHERE c.SYS_CHANGE_OPERATION = 'U' AND c.SYS_CHANGE_CREATION_VERSION > @p0`;
  return finds(session, from, since);
}

/** A row is the operation, the tracked key, then the fields: all NULL unless the row exists and matches. */
function batchOfChanges(layout: Layout, rows: Row[]): Batch {
  const { key, fields } = layout;
  const first = 1 + key.length;
  const builder = new BatchBuilder(fields.length, rows.length);
  for (const row of rows) {
    const operation = row[0].value;
    if (row[first].value === null) {
      layout.add(builder, operation === "D" ? Op.Delete : Op.Leave, row, 1, key.length);
      continue;
    }
    // The join ignores trailing spaces, and often case. The copy does not.
    if (key.some(({ collation }, index) => collation && row[1 + index].value !== row[first + index].value)) {
      layout.add(builder, Op.Delete, row, 1, key.length);
    }
    layout.add(builder, operation === "I" ? Op.Insert : Op.Update, row, first, fields.length);
  }
  return layout.finish(builder);
}

/** The net change of each key. Of a row that does not match, only the key leaves the server. */
export async function* changesOf(session: Session, { layout, since }: Backlog): AsyncGenerator<Batch> {
  const { key, fields, selection } = layout;
  // Under a narrower key than the tracked one, a row can take the place of another: removals go first.
  const narrower = key.some(({ position }) => !selection.key.includes(position));
  const order = narrower ? ` ORDER BY CASE WHEN m.${key[0].name} IS NULL THEN 0 ELSE 1 END` : "";
  const sql = `SELECT c.SYS_CHANGE_OPERATION, ${selectList(key, "c")}, ${selectList(fields, "m")}
FROM ${changeTable(layout)} LEFT JOIN ${layout.matching()} ON ${sameKey(key, "m", "c")}${order}`;
  for await (const rows of session.pages({ sql, parameters: [since] })) yield batchOfChanges(layout, rows);
}

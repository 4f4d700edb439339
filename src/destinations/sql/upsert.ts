import type { TableName } from "../../model/table.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import { assignments } from "./statements.ts";

const STAGE = "_rowsift_stage";

/** What to do to a table, under alias `t`, for each row of a query, under alias `s`. Names are quoted. */
export interface Upsert {
  place: TableName;
  table: string;
  keys: string[];
  /** One row for each key. */
  rows: string;
  /** Whether that query reads the table. */
  readsTable: boolean;
  /** Whether it is known to have many rows. */
  large?: boolean;
  sameKey: string;
  /** Conditions on `s`, each the other's opposite. */
  removes: string;
  writes: string;
  /** By column. `update` is empty if a row has nothing but its key. */
  update: Map<string, string>;
  insert: Map<string, string>;
}

/** Holds a query's rows in a temporary table while `work` runs. */
export async function staged(
  session: SqlSession,
  select: string,
  work: (stage: string) => Promise<void>,
): Promise<void> {
  if (session.staged) return session.staged(select, work);
  await session.run(`create temporary table ${STAGE} as ${select}`);
  await work(STAGE);
  await session.run(`drop table ${STAGE}`);
}

/** `modifier` stands before the inserted values. */
export function mergeStatement(plan: Upsert, modifier = ""): string {
  const { table, rows, sameKey, removes, writes, update, insert } = plan;
  const set = assignments(update);
  return `merge into ${table} t using (${rows}) s on ${sameKey}
          when matched and ${removes} then delete
          ${set && `when matched then update set ${set}`}
          when not matched and ${writes} then insert (${[...insert.keys()].join()}) ${modifier}
            values (${[...insert.values()].join()})`;
}

/** The same in three statements, for a database without MERGE. */
export function upsertByJoins(
  dialect: Dialect,
  session: SqlSession,
  plan: Upsert,
  modifier = "",
): Promise<void> {
  const { table, sameKey, removes, writes, update, insert } = plan;
  return staged(session, plan.rows, async (stage) => {
    await session.run(dialect.deleteFrom(table, `${sameKey} and ${removes}`, `${stage} s`));
    if (update.size > 0) await session.run(dialect.updateFrom(table, update, sameKey, `${stage} s`));
    await session.run(
      `insert into ${table} (${[...insert.keys()].join()}) ${modifier} select ${[...insert.values()].join()}
       ${dialect.unmatched(`${stage} s`, table, "t", sameKey)} and ${writes}`,
    );
  });
}

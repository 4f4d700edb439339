import type { TableName, Target } from "../../model/table.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import { FATE } from "./reduction.ts";

const STAGE = "_rowsift_stage";

/** Holds a query's rows in a temporary table while `work` runs. */
export async function staged(
  session: SqlSession,
  select: string,
  work: (stage: string) => Promise<void>,
): Promise<void> {
  await session.run(`create temporary table ${STAGE} as ${select}`);
  await work(STAGE);
  await session.run(`drop table ${STAGE}`);
}

/** Quoted names of the columns that changes say nothing of, such as those kept after a drop. */
export async function otherColumns(dialect: Dialect, session: SqlSession, table: TableName, target: Target) {
  const ours = new Set(
    [...target.columns.map(({ name }) => name), ...Object.values(target.metadata)].map(fold),
  );
  const existing = (await session.describe(table)) ?? [];
  return existing.filter(({ name }) => !ours.has(fold(name))).map(({ name }) => dialect.quoteName(name));
}

export function fold(name: string | undefined): string | undefined {
  return name?.toLowerCase();
}

/** Flags the rows under alias `t` that are not deleted yet and meet the condition. */
export function flagDeleted(
  dialect: Dialect,
  table: string,
  { metadata }: Target,
  condition = "1 = 1",
): string {
  const flag = dialect.quoteName(metadata.deleted as string);
  const touch = metadata.updatedAt ? `, ${dialect.quoteName(metadata.updatedAt)} = ${dialect.now}` : "";
  return `update ${table} t set ${flag} = true${touch} where not ${flag} and ${condition}`;
}

export interface Application {
  table: TableName;
  target: Target;
  /** A query with the target's columns and a fate, one row for each key. */
  rows: string;
  /** It may hold a key twice, and has nothing that is worth keeping of a row that is written. */
  shadow: boolean;
  others: string[];
}

/** Gives each key its fate, by deleting and inserting. What a row had in other columns is carried over. */
export async function applyRows(
  dialect: Dialect,
  session: SqlSession,
  application: Application,
): Promise<void> {
  const { target, shadow, others } = application;
  const { quoteName, now } = dialect;
  const table = dialect.quoteTable(application.table);
  const columns = target.columns.map(({ name }) => quoteName(name));
  const keys = target.key.map((column) => columns[column]);
  const sameKey = keys.map((key) => dialect.same(`t.${key}`, `s.${key}`)).join(" and ");
  const fate = quoteName(FATE);
  const { insertedAt, updatedAt, deleted } = target.metadata;
  const carried = shadow ? [] : [...others, ...(insertedAt ? [quoteName(insertedAt)] : [])];

  const stored = carried.length > 0 || deleted;
  const earlier = `(select ${[...keys, ...(shadow ? [] : carried)].join()}, 1 as _rowsift_existed from ${table}
                    ${shadow ? `group by ${keys.join()}` : ""})`;
  const select = stored
    ? `select ${["s.*", "t._rowsift_existed", ...carried.map((name) => `t.${name}`)].join()}
       from (${application.rows}) s left join ${earlier} t on ${sameKey}`
    : application.rows;

  await staged(session, select, async (stage) => {
    await session.run(`delete from ${table} t using ${stage} s where ${sameKey}`);
    const insert = (extra: string[], condition: string) => {
      const values = new Map([...columns, ...extra].map((name) => [name, name]));
      if (insertedAt && !values.has(quoteName(insertedAt))) values.set(quoteName(insertedAt), now);
      if (updatedAt) values.set(quoteName(updatedAt), now);
      if (deleted) values.set(quoteName(deleted), `${fate} = 'delete'`);
      return session.run(
        `insert into ${table} (${[...values.keys()].join()}) select ${[...values.values()].join()} from ${stage} where ${condition}`,
      );
    };
    const kept = deleted ? `${fate} <> 'leave'` : `${fate} = 'write'`;
    if (!stored) return void (await insert([], kept));
    await insert(carried, `${kept} and _rowsift_existed = 1`);
    // A new row leaves the other columns to their defaults. If it is deleted already, it was written in this window or never.
    const written = columns.filter((name) => !keys.includes(name)).map((name) => ` or ${name} is not null`);
    await insert([], `${kept} and _rowsift_existed is null and (${fate} = 'write'${written.join("")})`);
  });
}

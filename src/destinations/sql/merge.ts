import type { Batch } from "../../model/batch.ts";
import { applyRows, flagDeleted, otherColumns, staged } from "./apply.ts";
import type { SqlSession } from "./dialect.ts";
import { FATE, type Reduction } from "./reduction.ts";

/** Applies a window of a journal to its table, set-wise. `plain` if that has the target's columns and no others. */
export async function mergeWindow(
  session: SqlSession,
  whole: Reduction,
  kind: "plain" | "shadow" | "any",
): Promise<void> {
  const { dialect, window, table } = whole;
  const { target } = window;
  const { empty, truncatedAt, unknown } = await whole.contents(session);
  if (empty) return;
  const soft = target.metadata.deleted !== undefined;
  if (truncatedAt !== undefined) {
    if (soft) await mergeWindow(session, whole.part(window.after, truncatedAt - 1), kind);
    await session.run(soft ? flagDeleted(dialect, table, target) : `delete from ${table}`);
  }
  const reduction = whole.part(truncatedAt ?? window.after);
  const others = kind === "any" ? await otherColumns(dialect, session, window.table, target) : [];
  if (target.key.length === 0) return mergeMultiset(session, reduction, others);

  const { columns, keys, rows } = reduction;
  if (unknown.length === 0 && others.length === 0 && Object.values(target.metadata).every((name) => !name)) {
    await session.run(
      `delete from ${table} t using (select ${keys.join()} ${rows}) s where ${reduction.sameKey("t", "s")}`,
    );
    await session.run(`insert into ${table} (${columns.join()}) ${reduction.lastWrites()}`);
    return;
  }
  const folded = reduction.folded(unknown, { keepsDeleted: soft, stored: true });
  await applyRows(dialect, session, {
    table: window.table,
    target,
    rows: folded,
    shadow: kind === "shadow",
    others,
  });
}

/** Order does not matter without a key: add every new row, then take out as many copies as were removed. */
async function mergeMultiset(session: SqlSession, reduction: Reduction, others: string[]): Promise<void> {
  const { dialect, table, columns, rows, writes } = reduction;
  const { quoteName, now } = dialect;
  const { insertedAt, updatedAt, deleted } = reduction.window.target.metadata;
  const times = [insertedAt, updatedAt].filter((name) => name !== undefined).map(quoteName);
  const flag = deleted === undefined ? [] : [quoteName(deleted)];
  await session.run(
    `insert into ${table} (${[...columns, ...times, ...flag].join()})
     select ${[...columns, ...times.map(() => now), ...flag.map(() => "false")].join()} ${rows} and ${writes}`,
  );
  const removed = `(${reduction.removals()}) r`;
  if ((await session.rows(`select 1 from ${removed} limit 1`)).length === 0) return;
  const matches = [reduction.isRemoved("t"), ...flag.map((name) => `not t.${name}`)].join(" and ");
  const copies = `select t.*, r._rowsift_left, r._rowsift_gone, ${reduction.copyNumber("t")} as _rowsift_copy
                  from ${table} t join ${removed} on ${matches}`;
  await staged(session, copies, async (stage) => {
    await session.run(`delete from ${table} t using ${removed} where ${matches}`);
    const kept = [...columns, ...times, ...others];
    await session.run(
      `insert into ${table} (${[...kept, ...flag].join()})
       select ${[...kept, ...flag.map(() => "_rowsift_copy <= _rowsift_gone")].join()} from ${stage}
       where _rowsift_copy > ${deleted ? "_rowsift_left" : "_rowsift_gone"}`,
    );
  });
}

/** Yields these columns of the table as it would be after merging the window. */
export async function* scanMerged(
  session: SqlSession,
  whole: Reduction,
  wanted: number[],
): AsyncGenerator<Batch> {
  const { dialect, window, table, columns, keys } = whole;
  const { target } = window;
  const { empty, truncatedAt, unknown } = await whole.contents(session);
  const reduction = whole.part(truncatedAt ?? window.after);
  const { rows, writes } = reduction;
  const list = (alias: string) => wanted.map((column) => `${alias}.${columns[column]}`).join();
  const { deleted } = target.metadata;
  const alive =
    truncatedAt !== undefined ? "1 = 0" : deleted ? `not t.${dialect.quoteName(deleted)}` : "1 = 1";

  let select = `select ${list("t")} from ${table} t where ${alive}`;
  if (!empty && keys.length > 0) {
    const folded = reduction.folded(
      unknown.filter((column) => wanted.includes(column)),
      { keepsDeleted: false, stored: truncatedAt === undefined },
    );
    select += ` and not exists (select 1 from (select ${keys.join()} ${rows}) s where ${reduction.sameKey("t", "s")})
                union all select ${list("f")} from (${folded}) f where f.${dialect.quoteName(FATE)} = 'write'`;
  } else if (!empty) {
    const all = `select ${columns.join()} from ${table} t where ${alive} union all select ${columns.join()} ${rows} and ${writes}`;
    select = `select ${list("c")} from (
                select a.*, r._rowsift_gone, ${reduction.copyNumber("a")} as _rowsift_copy
                from (${all}) a left join (${reduction.removals()}) r on ${reduction.isRemoved("a")}) c
              where c._rowsift_copy > coalesce(c._rowsift_gone, 0)`;
  }
  yield* session.scan(
    select,
    wanted.map((column) => target.columns[column]),
  );
}

import { expect, onTestFinished } from "vitest";
import { type PlanContext, Verdict } from "../../src/filter/plan.ts";
import { bindConditions, type Condition, whereCondition } from "../../src/filter/where/index.ts";
import type { Batch } from "../../src/model/batch.ts";
import { batchOf } from "../../src/model/batch-builder.ts";
import type { Source } from "../../src/model/source.ts";
import type { SqlFilter } from "../../src/model/table.ts";
import { type CreateSource, Follower, rowsOf, whole } from "../sources/follower.ts";
import type { SourceKind, TestSource } from "../support/source.ts";

/** A table `t` on a real server, whose first column is its key, seen through the real source. */
export async function filterBench<Database extends TestSource>(
  kind: { database: SourceKind<Database>; create: CreateSource },
  given: string,
) {
  const database = await kind.database();
  onTestFinished(() => database.close());
  await database.run(given);
  const follower = new Follower(database, kind.create);
  const { source } = follower;
  const catalogue = await source.inspect(({ name }) => name === "t");
  const { table } = catalogue.entries[0];

  const rows = [];
  for await (const { batch } of source.read(whole(table), { milliseconds: 60_000 }))
    rows.push(...rowsOf([batch]));
  rows.sort((a, b) => Number(a[0]) - Number(b[0]));
  const batch = batchOf(table.columns.length, rows);

  /** What the judge has asked the source. */
  const asked: { filter: SqlFilter; values: Batch }[] = [];
  const evaluate: Source["evaluate"] = (table, filter, values) => {
    asked.push({ filter, values });
    return source.evaluate(table, filter, values);
  };
  const context = { source: { syntax: source.syntax, evaluate }, catalogue } as unknown as PlanContext;

  const bind = (filter: string | Condition) => {
    const condition =
      typeof filter === "string" ? whereCondition(filter, "rowsift.yaml:3", source.syntax.family) : filter;
    return bindConditions([condition], table, context) as NonNullable<ReturnType<typeof bindConditions>>;
  };
  const verdicts = async (filter: string | Condition, judged = batch) => [
    ...(await bind(filter).judge(judged, new Uint8Array(judged.rows).fill(1))),
  ];
  const judged = async (filter: string | Condition) => {
    const all = await verdicts(filter);
    expect(all).not.toContain(Verdict.Unknown);
    return rows.filter((_, row) => all[row] === Verdict.Yes).map(([id]) => Number(id));
  };
  /** The rows that a load would read. */
  const pushedDown = async (filter: string | Condition) => {
    const bound = bind(filter).filter;
    await source.checkFilter(table, bound);
    const ids = [];
    for await (const { batch } of source.read({ ...whole(table), filter: bound }, { milliseconds: 60_000 })) {
      ids.push(...rowsOf([batch]).map(([id]) => Number(id)));
    }
    return ids.sort((a, b) => a - b);
  };
  const selected = async (sql: string) =>
    (await database.query(`select id from t where ${sql}\n order by id`)).map(([id]) => Number(id));

  /** The evaluator and the pushed-down SQL keep the rows that the server selects with `sql`. */
  const expectAgreement = async (filter: string | Condition, sql = filter as string) => {
    const expected = await selected(sql);
    expect(await judged(filter), `evaluator: ${sql}`).toEqual(expected);
    expect(await pushedDown(filter), `pushed down: ${sql}`).toEqual(expected);
    return expected;
  };
  return { database, source, table, context, rows, asked, bind, verdicts, expectAgreement };
}

import assert from "node:assert/strict";
import type { Bench, Measurement } from "../case.ts";
import { duckdbDigest, insertOrders, ORDERS, postgresDigest, settle } from "../orders.ts";

const ROWS_EACH = 200;

/** 500 small tables, beside the same rows in one. */
export default async function (bench: Bench): Promise<Measurement[]> {
  const source = await bench.postgres();
  const tables = Array.from({ length: bench.scaled(500) }, (_, index) => `part_${index}`);
  const rows = tables.length * ROWS_EACH;
  const many = bench.pipeline({ source: source.url, tables: { "public.part_*": {} } });
  const one = bench.pipeline({ source: source.url, tables: { orders: {} } });

  async function addRowsAndRun(what: string, firstId: number): Promise<Measurement> {
    for (const [index, table] of tables.entries()) {
      const from = firstId + index * ROWS_EACH;
      await source.client.query(
        [table, "orders"].map((each) => insertOrders(each, from, ROWS_EACH)).join(";"),
      );
    }
    await settle(source);
    const [timing, { seconds }] = await bench.inTurn(
      () => many.runOnce(),
      () => one.runOnce(),
    );
    const note = `${(((timing.seconds - seconds) / tables.length) * 1000).toFixed(1)} ms more for each table`;
    return {
      what: `${what}, ${tables.length} tables`,
      rows,
      ...timing,
      beside: { what: "one table", seconds },
      note,
    };
  }

  await source.client.query(ORDERS);
  for (const table of tables) await source.client.query(`create table ${table} (like orders including all)`);
  const measurements = [await addRowsAndRun("load", 1), await addRowsAndRun("catch-up", rows + 1)];

  const union = tables.map((table) => `select * from public.${table}`).join(" union all ");
  assert.deepEqual(await duckdbDigest(many, `(${union})`), await postgresDigest(source));
  return measurements;
}

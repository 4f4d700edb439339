import assert from "node:assert/strict";
import type { Bench, Measurement } from "../case.ts";
import { assertCopied, changeOrders, postgresDigest, shop } from "../orders.ts";
import { Subscription } from "../subscription.ts";

/** A load and a catch-up into DuckDB, beside PostgreSQL's own subscription. */
export default async function (bench: Bench): Promise<Measurement[]> {
  const { source, rows } = await shop(bench);
  const subscription = await Subscription.prepare(bench, source);
  const pipeline = bench.pipeline({ source: source.url, tables: { orders: {} } });
  const what = `PostgreSQL ${source.version} subscription`;

  const [load, theirLoad] = await bench.inTurn(
    () => pipeline.runOnce(),
    () => subscription.load(),
  );
  await assertCopied(source, pipeline);

  const changes = await changeOrders(bench, source, rows);
  const [catchUp, theirCatchUp] = await bench.inTurn(
    () => pipeline.runOnce(),
    () => subscription.catchUp(),
  );
  await assertCopied(source, pipeline);
  assert.deepEqual(await postgresDigest(subscription.replica), await postgresDigest(source));

  return [
    { what: "load", rows, ...load, beside: { what, ...theirLoad } },
    { what: "catch-up", rows: changes, ...catchUp, beside: { what, ...theirCatchUp } },
  ];
}

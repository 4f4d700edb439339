import assert from "node:assert/strict";
import type { Bench, Measurement } from "../case.ts";
import { changeOrders, postgresDigest, shop } from "../orders.ts";
import { Subscription } from "../subscription.ts";

/** A load and a catch-up into PostgreSQL, beside its own subscription on a server with the same settings. */
export default async function (bench: Bench): Promise<Measurement[]> {
  const { source, rows } = await shop(bench);
  const subscription = await Subscription.prepare(bench, source);
  const copy = await bench.postgres({ autovacuum: "off" });
  const pipeline = bench.pipeline({ source: source.url, destination: copy.url, tables: { orders: {} } });
  const what = `PostgreSQL ${source.version} subscription`;
  const runOnce = async () => {
    const timing = await pipeline.runOnce();
    await copy.client.query("checkpoint");
    return timing;
  };

  // Neither copy is read in between, as that would set the hint bits of only one.
  const [load, theirLoad] = await bench.inTurn(runOnce, () => subscription.load());
  const changes = await changeOrders(bench, source, rows);
  const [catchUp, theirCatchUp] = await bench.inTurn(runOnce, () => subscription.catchUp());
  const wanted = await postgresDigest(source);
  for (const each of [copy, subscription.replica]) assert.deepEqual(await postgresDigest(each), wanted);

  return [
    { what: "load", rows, ...load, beside: { what, ...theirLoad } },
    { what: "catch-up", rows: changes, ...catchUp, beside: { what, ...theirCatchUp } },
  ];
}

import type { Bench, Measurement } from "../case.ts";
import { assertCopied, shop } from "../orders.ts";

/** Comparing a whole table, beside loading it. */
export default async function (bench: Bench): Promise<Measurement[]> {
  const { source, rows } = await shop(bench);
  const pipeline = bench.pipeline({ source: source.url, tables: { orders: {} } });

  const load = await pipeline.runOnce();
  const verify = await pipeline.command("verify");
  await assertCopied(source, pipeline);

  return [{ what: "verify", rows, ...verify, beside: { what: "the load", seconds: load.seconds } }];
}

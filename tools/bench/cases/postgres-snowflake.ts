import { startSnowflake } from "../../servers/snowflake.ts";
import type { Bench, Measurement } from "../case.ts";
import { changeOrders, shop } from "../orders.ts";

/** A load and a catch-up into the emulator. It shows rowsift's own time and memory, and nothing of Snowflake's. */
export default async function (bench: Bench): Promise<Measurement[]> {
  const { source, rows } = await shop(bench);
  const emulator = await startSnowflake();
  bench.defer(emulator.stop);
  const destination = emulator.url("BENCH");
  const pipeline = bench.pipeline({ source: source.url, destination, tables: { orders: {} } });
  const note = "into an emulator, not Snowflake";

  const load = await pipeline.runOnce();
  const changes = await changeOrders(bench, source, rows);
  const catchUp = await pipeline.runOnce();
  await pipeline.command("verify");

  return [
    { what: "load", rows, ...load, note },
    { what: "catch-up", rows: changes, ...catchUp, note },
  ];
}

import mysql from "mysql2/promise";
import { startMysql } from "../../servers/index.ts";
import type { Bench, Measurement } from "../case.ts";
import { changeOrders, shop } from "../orders.ts";

/** A load and a catch-up into MySQL with default durability, by statements and by LOAD DATA. */
export default async function (bench: Bench): Promise<Measurement[]> {
  const { source, rows } = await shop(bench);
  const server = await startMysql({
    flavor: "mysql",
    settings: { innodb_buffer_pool_size: "1G", innodb_redo_log_capacity: "1G" },
  });
  bench.defer(server.stop);
  const client = await mysql.createConnection(server.connection);
  bench.defer(() => client.destroy());

  const ways = ["statements", "load_data"].map((way) => {
    const destination = `mysql://${server.user}:${server.password}@${server.host}:${server.port}/${way}`;
    return { way, pipeline: bench.pipeline({ source: source.url, destination, tables: { orders: {} } }) };
  });
  const measurements: Measurement[] = [];
  async function measure(what: string, count: number): Promise<void> {
    for (const { way, pipeline } of ways) {
      await client.query(`create database if not exists ${way}`);
      await client.query(`set global local_infile = ${way === "load_data"}`);
      measurements.push({
        what: `${what} (${way.replace("_", " ")})`,
        rows: count,
        ...(await pipeline.runOnce()),
      });
    }
  }

  await measure("load", rows);
  await measure("catch-up", await changeOrders(bench, source, rows));
  for (const { pipeline } of ways) await pipeline.command("verify");
  return measurements;
}

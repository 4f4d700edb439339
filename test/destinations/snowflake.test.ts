import { readFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import {
  type SnowflakeDriver,
  snowflakeDestination,
  snowflakeEmulator,
} from "../support/destinations/snowflake.ts";
import { randomHistories } from "../support/histories.ts";
import { scenario } from "../support/scenario.ts";
import { acknowledged, ORDERS, snowflakeCases } from "./snowflake/cases.ts";

const NEEDS_NO_WAREHOUSE = /^(put|get|list|remove|describe|use|alter session) /;

// A table whose statement is refused is loaded again, and would then look right.
afterAll(async () => expect(readFileSync((await snowflakeEmulator()).logFile, "utf8")).toBe(""));

// The emulator ignores the case of names. In Snowflake, a quoted lower-case name is not the bare one.
afterAll(async () => {
  const sql = (await (await snowflakeEmulator()).statements("*")).join(" ").replace(/'(?:[^'\\]|\\.)*'/g, "");
  const quoted = new Set(sql.match(/(?<=")_rowsift_\w+/g));
  const bare = new Set(sql.match(/(?<!["\w])_rowsift_\w+/g));
  expect([...bare].filter((name) => quoted.has(name))).toEqual([]);
});

snowflakeCases(snowflakeDestination());
randomHistories("Snowflake", { destination: snowflakeDestination(), lifeCycle: true, seeds: [1] });

test("under an hourly schedule the slot advances, and nothing wakes the warehouse, status included", async () => {
  const { source, destination, rowsift, expectEqual } = await scenario({
    given: ORDERS,
    tables: { orders: { where: "region = 'eu'" } },
    config: { merge: { every: "1h" } },
    destination: snowflakeDestination(),
  });
  const emulator = await snowflakeEmulator();
  const statements = () => emulator.statements((destination.driver as SnowflakeDriver).database);
  await rowsift.runOnce();
  await rowsift.start();
  await source.run("insert into orders values (4, 'eu')");
  await acknowledged(source);
  const start = (await statements()).length;

  await source.run("update orders set region = 'eu' where id = 3");
  await acknowledged(source);
  await source.run("create table unrelated as select 1");
  await acknowledged(source);
  await rowsift.reload();
  await rowsift.json("status");
  await rowsift.kill();
  const stopped = await rowsift.command("status", "--json");

  expect(JSON.parse(stopped.stdout).tables).toHaveLength(1);
  const sent = (await statements()).slice(start);
  expect(sent.filter((sql) => sql.startsWith("put")).length).toBeGreaterThanOrEqual(3);
  expect(sent.filter((sql) => !NEEDS_NO_WAREHOUSE.test(sql))).toEqual([]);

  await rowsift.runOnce();
  await expectEqual("orders", { where: "region = 'eu'" });
  const left = (await destination.query("list '@_rowsift.files'")).join();
  expect(left).toContain("/state-");
  expect(left).not.toContain(".parquet");
});

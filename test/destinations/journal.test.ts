import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { postgresDestination } from "../support/destinations/postgres.ts";
import { sorted } from "../support/rows.ts";
import { scenario, streaming } from "../support/scenario.ts";

const GIVEN = `create table orders (id int primary key, status text);
               insert into orders values (1, 'old'), (2, 'old')`;

test("the manual's queries give a row's history, and the table as of a time", async () => {
  const { source, destination, rowsift } = await streaming({ given: GIVEN, tables: { orders: {} } });
  await source.run("insert into orders values (7, 'new'), (8, 'new'); delete from orders where id = 2");
  await source.run("update orders set status = 'paid' where id = 7");
  const [[time]] = await source.query("select clock_timestamp()");
  await source.run("delete from orders where id = 7; insert into orders values (9, 'new')");
  await rowsift.caughtUp();

  const [{ name }] = await destination.journals("orders");
  const manual = readFileSync(new URL("../../docs/journal.md", import.meta.url), "utf8");
  const [history, asOf] = [...manual.matchAll(/```sql\n(.*?);\n```/gs)].map(([, sql]) =>
    sql.replaceAll("orders_JOURNAL_1767225600_1", name).replaceAll("2026-03-01 12:00:00+00", time as string),
  );
  expect((await destination.query(history)).map((row) => row.slice(1))).toEqual([
    ["insert", "new"],
    ["update", "paid"],
    ["delete", null],
  ]);
  expect(sorted(await destination.query(asOf))).toEqual([
    ["1", "old"],
    ["7", "paid"],
    ["8", "new"],
  ]);
});

test("under a schedule changes wait in the journal, which the verbs list and prune", async () => {
  const { source, destination, rowsift, expectEqual } = await scenario({
    given: GIVEN,
    tables: { orders: {} },
    config: { merge: { every: "1h" }, journal: { retain: "7d" } },
    destination: postgresDestination(),
  });
  await rowsift.start();
  await rowsift.caughtUp();
  await source.run("alter table orders add note text; update orders set note = 'x' where id = 1");
  const [[end]] = await source.query("select pg_current_wal_lsn()");
  const acknowledged = `select from pg_replication_slots where database = current_database() and confirmed_flush_lsn >= '${end}'`;
  await vi.waitUntil(async () => (await source.query(acknowledged)).length > 0, { timeout: 30_000 });

  expect(await destination.rows("orders", "note")).toEqual([[null], [null]]);
  const [old, active] = (await rowsift.json("journal", "list")).journals;
  expect([old, active]).toMatchObject([
    { active: false, unmerged: 0 },
    { active: true, unmerged: 1 },
  ]);
  await rowsift.stop();

  expect((await rowsift.command("journal", "prune", "--dry-run")).stdout).toContain("would be dropped");
  expect((await rowsift.json("journal", "prune")).journals).toEqual([old]);
  expect(await destination.journals("orders")).toMatchObject([{ name: active.name }]);
  await rowsift.runOnce();
  await expectEqual("orders");
});

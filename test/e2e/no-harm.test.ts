import { expect, test } from "vitest";
import { scenario, streaming } from "../support/scenario.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { expectRefusal } from "./refusal.ts";

const ORDERS =
  "create table orders (id int primary key, region text); insert into orders values (1, 'eu'), (2, 'us')";

test("filters and column rules leave the table and the application's writes as they were", async () => {
  const { source, destination, rowsift } = await streaming({
    given: ORDERS,
    tables: { orders: { where: "region = 'eu'", columns: { exclude: ["region"] } } },
  });

  await source.run("update orders set region = 'eu'; delete from orders where id = 1");
  await rowsift.caughtUp();

  expect(await destination.rows("orders")).toEqual([["2"]]);
  expect(
    await source.query("select relreplident, relhastriggers from pg_class where relname = 'orders'"),
  ).toEqual([["d", "f"]]);
  expect(await source.query("select extname from pg_extension")).toEqual([["plpgsql"]]);
});

test("tables with no usable identity are refused, and can still be updated", async () => {
  const { source, destination, rowsift } = await scenario({
    given: `${ORDERS};
      create table bare (id int);
      create table deferred (id int primary key deferrable);
      create table unnamed (id int primary key); alter table unnamed replica identity nothing`,
    tables: { "public.*": {} },
  });

  expect((await rowsift.command("run", "--once")).status).toBe(1);

  for (const table of ["bare", "deferred", "unnamed"]) {
    await source.run(`insert into ${table} values (1); update ${table} set id = 2; delete from ${table}`);
    expect(await rowsift.table(table)).toMatchObject({ phase: "failed" });
  }
  expect(await destination.rows("orders")).toHaveLength(2);
});

test("a table that loses its key is unpublished, so that updates work again", async () => {
  const { source, destination, rowsift } = await streaming({ given: ORDERS, tables: { orders: {} } });

  await source.run("alter table orders drop constraint orders_pkey");
  await rowsift.caughtUp();

  await source.run("update orders set region = 'jp'");
  expect(await destination.rows("orders")).toEqual([
    ["1", "eu"],
    ["2", "us"],
  ]);
});

test("adding tables beside an open reader blocks no writer", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `${ORDERS}; create table east (id int primary key, level int); create table west (like east including all)`,
    tables: { orders: {} },
  });
  await (await source.session()).run("begin; select * from east");

  const reloaded = rowsift.reload({
    tables: { orders: {}, east: { where: "level > 1" }, west: { where: "level < 1" } },
  });
  await source.run(
    "set lock_timeout = '5s'; insert into east values (1, 0), (2, 2); insert into west table east",
  );
  await reloaded;
  await rowsift.caughtUp();

  expect(await destination.rows("east")).toEqual([["2", "2"]]);
  expect(await destination.rows("west")).toEqual([["1", "0"]]);
});

test("a locked table is loaded later, while the others stream", async () => {
  const { source, destination, rowsift, expectEqual } = await streaming({
    given: `${ORDERS}; create table notes (id int primary key)`,
    tables: { notes: {} },
  });
  const migration = await source.session();
  await migration.run("begin; lock table orders");

  const reloaded = rowsift.reload({ tables: { notes: {}, orders: {} } });
  await expect.poll(() => source.admin.query("select 1 from pg_locks where not granted")).not.toEqual([]);
  await source.run("insert into notes values (1)");
  await expect.poll(() => destination.rows("notes")).toEqual([["1"]]);
  await migration.run("insert into orders values (3, 'eu'); commit");
  await reloaded;
  await rowsift.caughtUp();

  await expectEqual("orders");
});

test("row security stops the table instead of hiding rows", async () => {
  const { destination, rowsift } = await scenario({
    given: `${ORDERS}; alter table orders enable row level security, force row level security;
      create policy european on orders using (region = 'eu')`,
    tables: { orders: {} },
  });

  expectRefusal(await rowsift.command("run", "--once"), {
    status: 1,
    says: /row.level security|row security/i,
  });
  expect(await destination.has("orders")).toBe(false);
});

test("rowsift refuses to become the synchronous standby", async () => {
  const { source, rowsift } = await scenario({
    source: postgresSource({ settings: { synchronous_standby_names: "*", synchronous_commit: "local" } }),
    given: ORDERS,
    tables: { orders: {} },
  });

  expectRefusal(await rowsift.command("run"), { status: 1, says: /synchronous_standby_names/ });
  expect(await source.slots()).toEqual([]);
});

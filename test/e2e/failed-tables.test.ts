import { expect, test } from "vitest";
import { streaming } from "../support/scenario.ts";
import { expectLogReleased } from "./slot.ts";

const SHOP = {
  given: `create table orders (id int primary key, region text); insert into orders values (1, 'eu');
    create table notes (id int primary key)`,
  tables: { orders: { where: "region = 'eu'" }, notes: {} },
};

test.each([
  {
    story: "loses the column that its filter reads",
    harm: "alter table orders rename region to area; insert into orders values (2, 'eu')",
    mend: "alter table orders rename area to region",
    cause: /region/,
  },
  {
    story: "loses its key",
    harm: "alter table orders drop constraint orders_pkey; insert into orders values (2, 'eu')",
    mend: "alter table orders add primary key (id)",
    cause: /key/,
  },
  {
    story: "is renamed",
    harm: "alter table orders rename to sales; insert into sales values (2, 'eu')",
    mend: "alter table sales rename to orders",
    cause: /orders/,
  },
  {
    story: "is dropped",
    harm: "drop table orders",
    mend: "create table orders (id int primary key, region text); insert into orders values (1, 'eu'), (2, 'eu')",
    cause: /orders/,
  },
])("a table that $story stops alone, and comes back once mended", async ({ harm, mend, cause }) => {
  const { source, destination, rowsift } = await streaming(SHOP);

  await source.run(`${harm}; insert into notes values (1)`);
  await rowsift.caughtUp();

  expect(await rowsift.table("orders")).toMatchObject({
    phase: "failed",
    error: { cause: expect.stringMatching(cause), remedy: expect.stringMatching(/\w/) },
  });
  expect(await destination.rows("orders")).toEqual([["1", "eu"]]);
  expect(await destination.rows("notes")).toEqual([["1"]]);
  await expectLogReleased(source);

  await source.run(mend);
  await expect
    .poll(() => destination.rows("orders"), { timeout: 60_000, interval: 200 })
    .toEqual([
      ["1", "eu"],
      ["2", "eu"],
    ]);
});

test("`run --once` and `status` exit with 1 while a table is stopped", async () => {
  const { source, destination, rowsift } = await streaming(SHOP);
  await rowsift.stop();

  await source.run("alter table orders drop region; insert into notes values (1)");

  expect((await rowsift.command("run", "--once")).status).toBe(1);
  expect((await rowsift.command("status")).status).toBe(1);
  expect(await destination.rows("notes")).toEqual([["1"]]);
});

test("a table that was taken out of the publication is put back and misses nothing", async () => {
  const { source, rowsift, expectEqual } = await streaming(SHOP);
  const [[publication]] = await source.query(
    "select pubname from pg_publication_tables where tablename = 'orders'",
  );

  await source.run(`alter publication ${publication} drop table orders`);
  await source.run("insert into orders values (2, 'eu')");
  await rowsift.caughtUp();

  await expectEqual("orders");
});

test("a filter that fails on a row stops its table, and quotes no value", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `${SHOP.given}; update orders set region = '7'`,
    tables: { orders: { where: "region::int > 0" }, notes: {} },
  });

  await source.run("insert into orders values (2, 'hush'); insert into notes values (1)");
  await rowsift.caughtUp();

  expect(await rowsift.table("orders")).toMatchObject({
    phase: "failed",
    error: { cause: expect.stringMatching(/filter/) },
  });
  expect(await destination.rows("notes")).toEqual([["1"]]);
  expect((await destination.everything()) + rowsift.output).not.toContain("hush");
});

test("a table that someone dropped from the destination holds up no other, and resync brings it back", async () => {
  const { source, destination, rowsift, expectEqual } = await streaming(SHOP);

  await destination.run("drop table public.orders");
  await source.run("insert into orders values (2, 'eu'); insert into notes values (1)");
  await rowsift.caughtUp();
  expect(await destination.rows("notes")).toEqual([["1"]]);

  expect((await rowsift.command("resync", "public.orders")).status).toBe(0);
  await expectEqual("orders");
});

import { expect, test } from "vitest";
import { streaming } from "../support/scenario.ts";
import { expectLogReleased } from "./slot.ts";

const SHOP = {
  given: `create table orders (id int primary key, region text); insert into orders values (1, 'eu');
    create table notes (id int primary key)`,
  tables: { orders: { where: "region = 'eu'" }, notes: {} },
};

const HARMS = {
  unfiltered: {
    harm: "alter table unfiltered rename region to area; insert into unfiltered values (2, 'eu')",
    mend: "alter table unfiltered rename area to region",
    cause: /region/,
  },
  unkeyed: {
    harm: "alter table unkeyed drop constraint unkeyed_pkey; insert into unkeyed values (2, 'eu')",
    mend: "alter table unkeyed add primary key (id)",
    cause: /no .*key/,
  },
  renamed: {
    harm: "alter table renamed rename to sales; insert into sales values (2, 'eu')",
    mend: "alter table sales rename to renamed",
    cause: /renamed/,
  },
  dropped: {
    harm: "drop table dropped",
    mend: "create table dropped (like orders including all); insert into dropped values (1, 'eu'), (2, 'eu')",
    cause: /dropped/,
  },
};

test("a table that loses its filter's column, its key, its name or its life stops alone, until it is mended", async () => {
  const names = Object.keys(HARMS);
  const copies = names.map(
    (name) => `create table ${name} (like orders including all); insert into ${name} table orders`,
  );
  const { source, destination, rowsift } = await streaming({
    given: [SHOP.given, ...copies].join(";"),
    tables: { notes: {}, ...Object.fromEntries(names.map((name) => [name, SHOP.tables.orders])) },
  });

  for (const { harm } of Object.values(HARMS)) await source.run(harm);
  await source.run("insert into notes values (1)");
  await rowsift.caughtUp();

  for (const [name, { cause }] of Object.entries(HARMS)) {
    expect(await rowsift.table(name)).toMatchObject({
      phase: "failed",
      error: { cause: expect.stringMatching(cause), remedy: expect.stringMatching(/\w/) },
    });
    expect(await destination.rows(name), name).toEqual([["1", "eu"]]);
  }
  expect(await destination.rows("notes")).toEqual([["1"]]);
  await expectLogReleased(source);

  for (const { mend } of Object.values(HARMS)) await source.run(mend);
  for (const name of names)
    await expect.poll(() => destination.rows(name, "id"), { message: name }).toEqual([["1"], ["2"]]);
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

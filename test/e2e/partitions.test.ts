import { expect, test } from "vitest";
import { streaming } from "../support/scenario.ts";

const SALES = {
  given: `create table sales (year int, id int, town text, primary key (year, id)) partition by list (year);
    create table sales_30 partition of sales for values in (2030);
    create table sales_31 partition of sales for values in (2031);
    insert into sales values (2030, 1, 'Oslo'), (2031, 2, 'Rome')`,
  tables: { sales: {} },
};

test("an attached partition brings its rows, whatever the order of its columns", async () => {
  const { source, destination, rowsift } = await streaming(SALES);

  await source.run(`create table sales_32 (town text, id int not null, year int not null);
    insert into sales_32 values ('Bern', 3, 2032)`);
  await source.run("alter table sales attach partition sales_32 for values in (2032)");
  await rowsift.caughtUp();
  await source.run("insert into sales values (2032, 4, 'Riga'); update sales set year = 2032 where id = 1");
  await rowsift.caughtUp();

  expect(await destination.rows("sales")).toEqual([
    ["2031", "2", "Rome"],
    ["2032", "1", "Oslo"],
    ["2032", "3", "Bern"],
    ["2032", "4", "Riga"],
  ]);
});

test("the copy follows partitions that are made, truncated, detached and dropped", async () => {
  const { source, rowsift, expectEqual } = await streaming(SALES);

  for (const change of [
    "create table sales_32 partition of sales for values in (2032); insert into sales values (2032, 3, 'Bern')",
    "truncate sales_30",
    "alter table sales detach partition sales_31; insert into sales_31 values (2031, 4, 'Riga')",
    "drop table sales_32",
    "insert into sales_30 values (2030, 5, 'Graz')",
    "truncate sales",
  ]) {
    await source.run(change);
    await rowsift.caughtUp();
    await expectEqual("sales");
  }
});

test("a partition that came and went while rowsift was down leaves no rows", async () => {
  const { source, rowsift, expectEqual } = await streaming(SALES);
  await rowsift.stop();

  await source.run("create table sales_32 partition of sales for values in (2032)");
  await source.run("insert into sales values (2032, 3, 'Bern')");
  await source.run("alter table sales detach partition sales_32");
  await rowsift.runOnce();

  await expectEqual("sales");
});

test("a pattern that matches a table and its partitions copies the rows once", async () => {
  const { destination, expectEqual } = await streaming({ ...SALES, tables: { "public.*": {} } });

  await expectEqual("sales");
  expect(await destination.has("sales_30")).toBe(false);
});

test("TRUNCATE takes effect at its place in the transaction, unless it is to be ignored", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table carts (id int primary key); insert into carts values (1), (2);
      create table lines (id int primary key references carts); insert into lines values (1);
      create table history (id int primary key); insert into history values (1)`,
    tables: { carts: { where: "id > 0" }, lines: {}, history: { truncate: "ignore" } },
  });

  await source.run(`insert into carts values (3); truncate carts, history cascade;
    insert into carts values (2); insert into history values (2)`);
  await rowsift.caughtUp();

  expect(await destination.rows("carts")).toEqual([["2"]]);
  expect(await destination.rows("lines")).toEqual([]);
  expect(await destination.rows("history")).toEqual([["1"], ["2"]]);
});

import { expect, test } from "vitest";
import { DUCKDB_FILE } from "../support/destinations/duckdb.ts";
import { scenario, streaming } from "../support/scenario.ts";
import { postgresServer } from "../support/servers.ts";
import { postgresSource } from "../support/sources/postgres.ts";

const ORDERS = `create table orders (id int primary key, region text);
  insert into orders values (1, 'eu'), (2, 'us'), (3, 'eu'), (4, 'eu'), (5, 'us')`;
const IN_EUROPE = { orders: { where: "region = 'eu'" } };

test.each(["default", "full"])(
  "orders enter and leave the copy under replica identity %s",
  async (identity) => {
    const { source, destination, rowsift } = await streaming({
      given: `${ORDERS}; alter table orders replica identity ${identity}`,
      tables: IN_EUROPE,
    });
    expect(await destination.rows("orders", "id")).toEqual([["1"], ["3"], ["4"]]);

    await source.run(`update orders set region = 'us' where id = 1;
    update orders set region = 'eu' where id = 2;
    update orders set region = null where id = 3;
    update orders set region = 'jp' where id = 5;
    delete from orders where id in (4, 5)`);
    await rowsift.caughtUp();

    expect(await destination.rows("orders")).toEqual([["2", "eu"]]);
    // The journal tells neither where an order went, nor that order 5 ever existed.
    expect(await destination.journal("orders")).toEqual([
      ["leave", "1", null],
      ["insert", "2", "eu"],
      ["leave", "3", null],
      ["delete", "4", expect.toBeOneOf([null, "eu"])],
    ]);
  },
);

test("an order that moves abroad during a crash leaves the copy", async () => {
  const { source, destination, rowsift } = await streaming({ given: ORDERS, tables: IN_EUROPE });

  await rowsift.kill();
  await source.run("update orders set region = 'us' where id = 1; delete from orders where id = 5");
  await rowsift.runOnce();

  expect(await destination.rows("orders", "id")).toEqual([["3"], ["4"]]);
  expect(await destination.journalKeys("orders")).toEqual(["1"]);
});

test("the load and the stream agree with PostgreSQL on every kind of comparison", async () => {
  const filters = [
    "amount > 0.1 and amount <= 9007199254740993",
    "amount between 0.1 and 0.10000000000000001",
    "not (label = 'a_c')",
    "label not in ('abc', null) or id in (1, 5)",
    "label like 'a\\_%' or label is null",
    "label not like '_b%'",
    "at >= '2030-01-01 01:00:00.000001+01'",
    "at is not null and not (amount < 1 or label <> 'Abc')",
  ];
  const fill = (table: string, from: number) => `insert into ${table} values
    (${from} + 1, 0.1, 'abc', '2030-01-01 00:00:00+00'),
    (${from} + 2, 0.10000000000000001, 'a_c', '2030-01-01 00:00:00.000001+00'),
    (${from} + 3, 9007199254740993, 'Abc', 'infinity'),
    (${from} + 4, 9007199254740994, 'ébène', '-infinity'),
    (${from} + 5, null, null, null);`;
  const names = filters.map((_, index) => `sample_${index}`);
  const columns = "id int primary key, amount numeric, label text, at timestamptz";
  const { source, rowsift, expectEqual } = await streaming({
    given: names.map((name) => `create table ${name} (${columns}); ${fill(name, 0)}`).join(""),
    tables: Object.fromEntries(names.map((name, index) => [name, { where: filters[index] }])),
  });

  await source.run(names.map((name) => fill(name, 10)).join(""));
  await rowsift.caughtUp();

  for (const [index, name] of names.entries())
    await expectEqual(name, { where: filters[index], columns: "id" });
});

test("a column that is left out is stored nowhere, though the filter reads it", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table people (id int primary key, name text, ssn text);
      create table pets (id int primary key, name text, chip text);
      insert into people values (1, 'Ada', 'hush-1'), (2, 'Bo', null);
      insert into pets values (1, 'Rex', 'hush-2')`,
    tables: {
      people: { where: "ssn is not null", columns: { exclude: ["ssn"] } },
      pets: { columns: { include: ["name"] } },
    },
  });

  await source.run("update people set ssn = 'hush-3' where id = 2; update pets set chip = 'hush-4'");
  await rowsift.caughtUp();

  expect(await destination.rows("people")).toEqual([
    ["1", "Ada"],
    ["2", "Bo"],
  ]);
  expect(await destination.rows("pets")).toEqual([["1", "Rex"]]);
  expect((await destination.everything()) + rowsift.output).not.toContain("hush");
});

test("tables are chosen by name, glob and regex", async () => {
  const names = ["plain", "log_a", "log_b", "y2030", "y2030_old", "other"];
  const { destination, rowsift } = await scenario({
    given: names.map((name) => `create table ${name} (id int primary key);`).join(""),
    tables: { plain: {}, "public.log_*": {}, "/public\\.y\\d+/": {} },
    config: { exclude_tables: ["public.log_b"] },
  });
  await rowsift.runOnce();

  const copied = [];
  for (const name of names) if (await destination.has(name)) copied.push(name);
  expect(copied).toEqual(["plain", "log_a", "y2030"]);
});

test("names with quotes, spaces and keywords stay names", async () => {
  const table = `"Shop Floor"."o'dd ""one"""`;
  const { source, destination, rowsift } = await streaming({
    given: `create schema "Shop Floor";
      create table ${table} ("select" int primary key, "größe; --" text);
      insert into ${table} values (1, 'it''s'), (2, 'no')`,
    tables: { "/Shop Floor\\..*/": { where: `"größe; --" = 'it''s'` } },
  });

  await source.run(`insert into ${table} values (3, 'it''s'); delete from ${table} where "select" = 1`);
  await rowsift.caughtUp();

  expect(await destination.query(`select "select", "größe; --" from ${table}`)).toEqual([["3", "it's"]]);
});

test("a first try needs no config file", async () => {
  const { source, destination, rowsift } = await scenario({ given: ORDERS, tables: { no_such_table: {} } });
  const endpoints = ["--from", source.url, "--to", `duckdb:${DUCKDB_FILE}`];

  const outcome = await rowsift.command(
    "run",
    "--once",
    ...endpoints,
    "--table",
    "public.orders",
    "--where",
    "region = 'us'",
  );

  expect(outcome.status).toBe(0);
  expect(await destination.rows("orders")).toEqual([
    ["2", "us"],
    ["5", "us"],
  ]);
});

test("the user's own publication limits the load as it limits the stream", async () => {
  // Publications take filters and column lists since PostgreSQL 15.
  const { version } = await postgresServer();
  const { source, destination, rowsift } = await scenario({
    source: postgresSource(version < 15 ? { version: 15 } : {}),
    given: `create table passes (zone int, id int, holder text, pin text, primary key (zone, id));
      insert into passes values (1, 1, 'Ada', 'hush-1'), (2, 2, 'hush-2', 'hush-3');
      create publication mine for table passes (zone, id, holder) where (zone = 1)`,
    tables: { passes: {} },
  });
  rowsift.configure({ source: { url: source.url, publication: "mine" } });
  await rowsift.runOnce();
  await source.run("insert into passes values (1, 3, 'Bo', 'hush-4'), (2, 4, 'hush-5', 'hush-6')");
  await rowsift.runOnce();

  expect(await destination.rows("passes")).toEqual([
    ["1", "1", "Ada"],
    ["1", "3", "Bo"],
  ]);
  expect(await destination.everything()).not.toContain("hush");
  expect((await rowsift.command("verify")).status).toBe(0);

  await rowsift.command("teardown");
  expect(await source.publications()).toEqual(["mine"]);
  expect(await source.slots()).toEqual([]);
});

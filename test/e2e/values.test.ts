import pg from "pg";
import { expect, test } from "vitest";
import { scenario, streaming } from "../support/scenario.ts";
import { TYPE_SAMPLES, USER_TYPES } from "./type-samples.ts";

test("every type arrives exactly, by load and by stream, whatever the source's own settings", async () => {
  const { source, destination, rowsift } = await scenario({
    given: USER_TYPES,
    tables: { "public.sample_*": {} },
  });
  const cases = TYPE_SAMPLES.map(([type, storedAs, ...samples], index) => {
    const pairs = samples.map((sample) => (typeof sample === "string" ? [sample, sample] : sample));
    const literals = [...pairs.map(([given]) => pg.escapeLiteral(given)), "null"];
    return {
      table: `sample_${index}`,
      type,
      storedAs,
      literals,
      shown: [...pairs.map(([, shown]) => shown), null],
    };
  });
  for (const { table, type, literals } of cases) {
    await source.run(`create table ${table} (id int primary key, value ${type});
      insert into ${table} values ${literals.map((literal, id) => `(${id}, ${literal})`)}`);
  }
  const settings = ["timezone = 'Asia/Kathmandu'", "datestyle = 'German'", "intervalstyle = 'sql_standard'"];
  settings.push("extra_float_digits = -5", "bytea_output = 'escape'", "client_encoding = 'LATIN1'");
  for (const setting of settings) await source.admin.run(`alter role ${source.name} set ${setting}`);
  rowsift.env = { TZ: "America/St_Johns" };
  await rowsift.start();
  await rowsift.caughtUp();

  await source.transaction(
    cases.map(({ table }) => `insert into ${table} select id + 100, value from ${table}`),
  );
  await rowsift.caughtUp();

  for (const { table, type, storedAs, shown } of cases) {
    // DuckDB's driver drops a byte-order mark from the start of a text that it reads.
    const rows = await destination.query(
      `select '>' || value::text, typeof(value) from public.${table} order by id`,
    );
    expect
      .soft(rows, type)
      .toEqual([...shown, ...shown].map((value) => [value === null ? null : `>${value}`, storedAs]));
  }
  const { tables } = await rowsift.json("verify");
  expect(tables.filter((table: any) => table.missing + table.extra + table.different !== 0)).toEqual([]);
});

test("an array that starts at index 0 is not taken for one that starts at 1", async () => {
  const { source, destination, rowsift } = await streaming({
    given:
      "create table lists (id int primary key, items text[]); insert into lists values (1, '{a,b}'), (2, '[0:1]={a,b}')",
    tables: { lists: {} },
  });

  await source.run("insert into lists select id + 2, items from lists");
  await rowsift.caughtUp();

  const [usual, shifted, ...streamed] = (await destination.rows("lists")).map(([, items]) => items);
  expect(shifted).not.toBe(usual);
  expect(streamed).toEqual([usual, shifted]);
});

test("a value of many megabytes arrives whole", async () => {
  const { source, rowsift, expectEqual } = await streaming({
    given: `create table scans (id int primary key, body text); insert into scans values (1, repeat(e'é"\\n', 5000000))`,
    tables: { scans: {} },
  });

  await source.run("insert into scans select 2, body || 'x' from scans");
  await rowsift.caughtUp();

  await expectEqual("scans", { columns: "id, md5(body)" });
});

test("a value that its column cannot hold stops the table, unless NULL was chosen", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table strict (id int primary key, amount numeric(9,2));
      create table lenient (like strict including all);
      insert into strict values (1, 1.5);
      insert into lenient values (1, 1.5), (2, 'NaN')`,
    tables: { strict: {}, lenient: { unrepresentable: "null" } },
  });

  await source.run("insert into strict values (2, 'NaN'); insert into lenient values (3, 'NaN')");
  await rowsift.caughtUp();

  expect(await rowsift.table("strict")).toMatchObject({
    phase: "failed",
    error: { cause: expect.stringContaining("amount"), remedy: expect.stringContaining("unrepresentable") },
  });
  expect(await destination.rows("strict")).toEqual([["1", "1.50"]]);
  expect(await destination.rows("lenient")).toEqual([
    ["1", "1.50"],
    ["2", null],
    ["3", null],
  ]);
});

test("keys of any type find their rows again after a restart", async () => {
  const keys = {
    float8: "1e20",
    float4: "0.1",
    numeric: "1.50",
    "numeric(6,3)": "-0.5",
    timestamptz: "0044-03-15 12:00:00.25+00 BC",
    date: "infinity",
    bytea: "\\x00ff",
    "char(4)": "ab",
    uuid: "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11",
    interval: "1 mon -1 day",
    bool: "true",
    jsonb: '{"a":1}',
    "int[]": "{1,2}",
  };
  const tables = Object.keys(keys).map((_, index) => `keyed_${index}`);
  const { source, destination, rowsift } = await scenario({
    given: Object.entries(keys)
      .map(
        ([type, value], index) => `create table ${tables[index]} (id ${type} primary key, shown bool);
        insert into ${tables[index]} values ('${value}', true);`,
      )
      .join(""),
    tables: { "public.keyed_*": { where: "shown" } },
  });
  await rowsift.runOnce();

  await source.transaction(tables.map((table) => `update ${table} set shown = false`));
  await rowsift.start();
  await rowsift.caughtUp();

  for (const [index, type] of Object.keys(keys).entries()) {
    expect.soft(await destination.rows(tables[index]), type).toEqual([]);
    expect.soft(await destination.journal(tables[index]), type).toHaveLength(1);
  }
});

test("`query --json` loses no digit, and only reads", async () => {
  const { destination, rowsift } = await scenario({
    given: "create table big (id int8 primary key); insert into big values (9007199254740993)",
    tables: { big: {} },
  });
  await rowsift.runOnce();

  expect((await rowsift.command("query", "select id from public.big", "--json")).stdout).toContain(
    "9007199254740993",
  );
  expect((await rowsift.command("query", "delete from public.big")).status).not.toBe(0);
  expect(await destination.rows("big")).toEqual([["9007199254740993"]]);
});

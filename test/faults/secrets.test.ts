import { mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { quoteName, quoteText } from "../../src/drivers/postgres/quote.ts";
import { freePort } from "../../tools/servers/process.ts";
import { duckdbDestination } from "../support/destinations/duckdb.ts";
import { postgresDestination } from "../support/destinations/postgres.ts";
import { sorted } from "../support/rows.ts";
import { scenario, streaming } from "../support/scenario.ts";

const AWKWARD = [
  `'); drop table canary; --`,
  `"; drop table canary; --`,
  "\\'$1 $$ ? %s {x}",
  "\\.\n\\N\t,\r\n",
  "\\",
];
const DESTINATIONS = { DuckDB: duckdbDestination(), PostgreSQL: postgresDestination() };

test.each(["DuckDB", "PostgreSQL"] as const)(
  "names and values that look like SQL stay data in %s",
  async (kind) => {
    const table = quoteName(`t'"; drop table canary; --\\ $$ $1`);
    const [key, note] = [AWKWARD[1], AWKWARD[2]].map(quoteName);
    const insert = (prefix: string) =>
      `insert into ${table} select '${prefix}' || v, v || repeat('.', 3000), '${prefix}' = 'a'
     from unnest(array[${AWKWARD.map(quoteText)}]) v`;
    const { source, destination, rowsift } = await streaming({
      given: `create table canary (id int primary key); create table ${table} (${key} text primary key, ${note} text, live bool);
      alter table ${table} alter ${note} set storage external; ${insert("a")}`,
      tables: { canary: {}, "public.t*": { where: `live and md5(${key}) <> ''` } },
      destination: DESTINATIONS[kind],
    });

    // The load, the stream, the source's evaluation, a re-read by key and a change of columns all meet them.
    await source.run(insert("b"));
    await source.run(
      `update ${table} set live = true; alter table ${table} add ${quoteName(AWKWARD[0])} int`,
    );
    await rowsift.caughtUp();

    const select = `select ${key}, ${note}, ${quoteName(AWKWARD[0])} from public.${table}`;
    expect(sorted(await destination.query(select))).toEqual(sorted(await source.query(select)));
    expect(await destination.rows("canary")).toEqual(await source.query("table canary"));
  },
);

test("no secret or row value is in a log, an error, the status or a metric", async () => {
  const port = await freePort();
  const { source, destination, rowsift } = await streaming({
    given: `create table users (id text primary key, email text, age text); create table pets (id text primary key, name text)`,
    tables: { users: { where: "age::int > 0", mask: { email: "hash" } }, pets: {} },
    config: {
      mask_key: "PRIVATE mask key of some length",
      monitor: { port, token: "PRIVATE-token-of-some-length" },
    },
    destination: postgresDestination(),
  });

  // Both servers quote the row in their own messages.
  await destination.run("alter table public.pets add check (name = 'Rex')");
  await source.run(
    "insert into users values ('PRIVATE', 'PRIVATE', 'PRIVATE'); insert into pets values ('PRIVATE', 'PRIVATE')",
  );
  for (const table of ["users", "pets"]) {
    await expect
      .poll(() => rowsift.logs.some((line) => line.code && line.table === `public.${table}`))
      .toBe(true);
  }
  await rowsift.json("status");
  const headers = { authorization: "Bearer PRIVATE-token-of-some-length" };
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`, { headers })).text();

  expect(metrics).toContain("public.users");
  expect(rowsift.output + metrics).not.toMatch(/PRIVATE|secret[0-9a-f]{16}/);
  expect(
    JSON.stringify(await destination.query("select * from _rowsift.tables, _rowsift.pipelines")),
  ).not.toMatch(/PRIVATE|secret[0-9a-f]{16}/);
});

test("temporary files are private, and those of a killed process are removed by the next", async () => {
  const { source, rowsift, directory } = await scenario({
    given: "create table notes (id int primary key); insert into notes select generate_series(1, 50000)",
    tables: { notes: {} },
  });
  const temporary = join(directory, "tmp");
  mkdirSync(temporary);
  rowsift.env = { TMPDIR: temporary };
  const left = () => readdirSync(temporary, { recursive: true }) as string[];

  await rowsift.start();
  await expect.poll(() => left().join()).toMatch(/scratch/);
  await rowsift.kill();
  const [folder] = readdirSync(temporary);
  expect(statSync(join(temporary, folder)).mode & 0o777).toBe(0o700);
  expect(left().join()).toMatch(/\.sock/);
  await source.run("delete from notes");
  await rowsift.runOnce();

  expect(left()).toEqual([folder]);
});

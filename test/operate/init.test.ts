import { readFileSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { scenario } from "../support/scenario.ts";
import { mysqlSource } from "../support/sources/mysql.ts";
import { postgresSource } from "../support/sources/postgres.ts";

test("init writes a config that runs as it is, with no password in it", async () => {
  const { source, rowsift } = await scenario({
    given: `create table orders (id int primary key, region text); insert into orders values (1, 'eu');
            create table "odd*: #name
.x" (id int primary key);
            create table clicks (page text);
            create unlogged table scratch (id int primary key)`,
    tables: {},
  });
  const refused = await rowsift.command("init", source.url);
  expect(refused.status).toBe(2);
  expect(refused.stderr).toContain("CONFIG_EXISTS");

  rmSync(rowsift.configFile);
  expect((await rowsift.command("run")).stderr).toContain("rowsift init");
  const { stdout } = await rowsift.command("init", source.url);
  expect(stdout).toContain("with 2 tables, and 2 commented out");
  expect(stdout).toContain("export SOURCE_PASSWORD");
  const config = readFileSync(rowsift.configFile, "utf8");
  expect(config + rowsift.output).not.toContain(source.password);
  expect(config).toContain("  # public.clicks: { no_key: append }");

  rowsift.env.SOURCE_PASSWORD = source.password;
  const { tables } = await rowsift.json("run", "--once");
  expect(tables.map(({ phase }: any) => phase)).toEqual(["streaming", "streaming"]);
  expect(await rowsift.json("query", "select region from public.orders")).toEqual([{ region: "eu" }]);
});

test("init works before the server is ready, and hides the destination's secrets too", async () => {
  const { source, rowsift } = await scenario({
    source: postgresSource({ settings: { wal_level: "replica" } }),
    given: "create table orders (id int primary key); create table notes (id int primary key)",
    tables: {},
  });
  const to = "postgres://loader:hunter2@127.0.0.1:1/copy?sslpassword=hunter3";
  const result = await rowsift.json("init", source.url, "--force", "--table", "ord*", "--to", to);
  expect(result).toMatchObject({
    tables: ["public.orders"],
    variables: ["SOURCE_PASSWORD", "DESTINATION_PASSWORD", "DESTINATION_SSLPASSWORD"],
    problems: [{ code: "WAL_LEVEL" }],
  });
  expect(readFileSync(rowsift.configFile, "utf8")).not.toContain("hunter");
});

test("on MySQL, init lists the URL's database only", async () => {
  const { source, rowsift } = await scenario({
    source: mysqlSource({ flavor: "mariadb" }),
    given: "create table orders (id int primary key)",
    tables: {},
  });
  await source.run(`create database other; create table other.notes (id int primary key);
                    grant select on other.* to ${source.account}`);
  expect((await rowsift.json("init", source.url, "--force")).tables).toEqual([`${source.schema}.orders`]);
});

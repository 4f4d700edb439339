import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { scenario } from "../support/scenario.ts";
import { mysqlSource } from "../support/sources/mysql.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { sqlServerSource } from "../support/sources/sqlserver.ts";

const ORDERS = "create table orders (id int primary key, region varchar(9))";

function codes(findings: any[], wanted = "failed"): string[] {
  return findings.filter(({ outcome }) => outcome === wanted).map(({ problem }) => problem.code);
}

test("check changes nothing, and like status it notices that the slot is gone", async () => {
  const { source, rowsift, directory } = await scenario({ given: ORDERS, tables: { orders: {} } });
  const passed = await rowsift.command("check");
  expect(passed.status).toBe(0);
  expect(passed.stdout).toMatch(/warning .*\n.*WAL_UNBOUNDED/);
  expect([await source.slots(), await source.publications(), readdirSync(directory)]).toEqual([
    [],
    [],
    ["rowsift.yaml"],
  ]);

  await rowsift.runOnce();
  await source.admin.run(`select pg_drop_replication_slot('${(await source.slots())[0]}')`);
  expect(codes((await rowsift.json("check")).source)).toEqual(["LOG_GAP"]);
  expect(await rowsift.command("status")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("LOG_GAP"),
  });
});

test("one script from check --sql mends a role with no rights, and breaks no keyless table", async () => {
  const { source, rowsift } = await scenario({
    tables: { orders: {}, notes: {}, clicks: { no_key: "append" } },
  });
  await source.admin.run(`${ORDERS}; create table notes (id int primary key); create table clicks (page text);
    alter table notes enable row level security; alter role ${source.name} noreplication`);
  const script = await rowsift.command("check", "--sql");
  expect(script.status).toBe(1);
  await source.admin.run(script.stdout);
  await source.admin.run("update clicks set page = 'home'");

  rowsift.configure({
    source: { url: source.url, publication: "rowsift" },
    tables: { orders: {}, notes: {} },
  });
  expect((await rowsift.command("check")).status).toBe(0);
  await rowsift.runOnce();
});

test("check reports every fault at once, and knows a managed server", async () => {
  const { source, rowsift } = await scenario({
    source: postgresSource({ settings: { wal_level: "replica" } }),
    given: `${ORDERS}; create table clicks (page text)`,
    tables: { orders: { where: "regoin = 'eu'" }, clicks: {}, missing: {} },
  });
  await source.admin.run(`alter role ${source.name} noreplication`);
  const found = await rowsift.json("check");
  expect(codes(found.source)).toEqual(["WAL_LEVEL", "GRANT_MISSING"]);
  expect(codes(found.source, "unchecked")).toEqual(["NOT_CHECKED"]);
  expect(codes(found.tables)).toHaveLength(3);
  expect(found.source[1].problem.sql).toEqual(["ALTER SYSTEM SET wal_level = logical;"]);

  await source.admin.run("create role rds_superuser");
  const { stdout, status } = await rowsift.command("check", "--sql");
  expect(status).toBe(2);
  expect(stdout).toContain("rds.logical_replication");
  expect(stdout.split("\n").filter((line) => /^\w/.test(line))).toEqual([
    `GRANT rds_replication TO "${source.name}";`,
  ]);
});

test("a wrong password fails one test and leaves the others unchecked", async () => {
  const { source, rowsift } = await scenario({ given: ORDERS, tables: { orders: {} } });
  rowsift.configure({ source: source.url.replace(source.password, "hunter2") });
  const found = await rowsift.json("check");
  expect(found.source.map(({ outcome }: any) => outcome)).toEqual(["failed", "unchecked", "unchecked"]);
  expect(found.tables).toMatchObject([{ outcome: "unchecked" }]);
  expect(found.destination[0].outcome).toBe("ok");
  expect(rowsift.output).not.toContain("hunter2");
});

test("the script mends MariaDB, whose lag status then tells in bytes", async () => {
  const { source, rowsift } = await scenario({
    source: mysqlSource({ flavor: "mariadb" }),
    given: ORDERS,
    tables: { orders: {} },
  });
  await source.run(
    `set global binlog_row_metadata = 'MINIMAL'; revoke replication slave on *.* from ${source.account}`,
  );
  const script = await rowsift.command("check", "--sql");
  expect(script.status).toBe(1);
  await source.run(script.stdout.replace(/^--.*/gm, "").trim());
  await rowsift.runOnce();
  expect((await rowsift.command("check")).status).toBe(0);

  await source.run("insert into orders select seq, 'eu' from seq_1_to_1000");
  expect((await rowsift.json("status")).lagBytes).toBeGreaterThan(8000);
});

test("the script mends a SQL Server database", async () => {
  const { source, rowsift } = await scenario({
    source: sqlServerSource({ unprepared: true }),
    tables: { orders: {} },
  });
  await source.run(`${ORDERS}; grant select on orders to ${new URL(source.url).username}`);
  const { stdout } = await rowsift.command("check", "--sql");
  for (const statement of stdout.split("\n").filter((line) => /^\w/.test(line))) await source.run(statement);
  expect(await rowsift.json("check")).toMatchObject({ ok: true });
});

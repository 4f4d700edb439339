import { expect, test } from "vitest";
import { scenario, streaming } from "../support/scenario.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { BANK, expectPromisesKept, startPgbench } from "./bank.ts";

test("changes that a publication left out for a while are made up for by a load", async () => {
  const { source, rowsift, expectEqual } = await scenario({
    given:
      "create table notes (id int primary key); insert into notes values (1), (2); create publication shared for table notes",
    tables: { notes: {} },
  });
  rowsift.configure({ source: { url: source.url, publication: "shared" } });
  await rowsift.runOnce();

  await source.run("alter publication shared set (publish = 'insert')");
  await source.run("delete from notes where id = 1");
  await source.run("alter publication shared set (publish = 'insert, update, delete, truncate')");
  await rowsift.runOnce();

  await expectEqual("notes");
});

test("a table that the source cannot read stops alone", async () => {
  const { rowsift, expectEqual } = await scenario({
    given: `create table notes (id int primary key); insert into notes values (1);
      create table damaged (like notes including all); insert into damaged values (1);
      create function readable(id int) returns bool immutable language plpgsql as $$begin raise data_corrupted; end$$`,
    tables: { notes: {}, damaged: { where: "readable(id)" } },
  });

  const { tables } = await rowsift.json("run", "--once");

  expect(tables.find(({ id }: any) => id === "public.damaged").error.code).toBe("READ_FAILED");
  await expectEqual("notes");
});

test("merges go on beside a row that is re-read at every change", async () => {
  const stage = await streaming({
    ...BANK,
    tables: { ...BANK.tables, orders: { where: "region = 'eu' and note <> ''" } },
  });
  const pgbench = await startPgbench(
    stage,
    stage.source.url,
    "with hot as (update orders set region = 'eu' where id = 1) insert into transfers (amount) values (0)",
    1000,
  );

  for (let merges = 0; merges < 3; merges++) {
    const [[latest]] = await stage.source.query("select max(id) from transfers");
    await expect
      .poll(() => stage.destination.query(`select max(id) > ${latest} from public.transfers`))
      .toEqual([["true"]]);
  }
  await pgbench.stop();
  await stage.rowsift.caughtUp();

  await expectPromisesKept(stage);
});

test("PostgreSQL 14's sender, which remembers how it first published a table, misleads no copy", async () => {
  const { source, rowsift, expectEqual } = await streaming({
    source: postgresSource({ version: 14 }),
    given: `create table sales (id int primary key) partition by range (id);
      create table early partition of sales for values from (0) to (10);
      create table late (id int primary key)`,
    tables: { sales: {} },
  });

  for (const change of [
    "insert into early values (1); insert into late values (10); truncate late",
    "alter table sales attach partition late for values from (10) to (20)",
    "insert into sales values (11)",
    "alter table sales detach partition early",
    "insert into early values (2)",
    "insert into early values (3); insert into sales values (12)",
  ]) {
    await source.run(change);
    await rowsift.caughtUp();
    await expectEqual("sales");
  }
});

import { expect, test } from "vitest";
import { type Scenario, scenario, streaming } from "../support/scenario.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { largeText } from "../support/values.ts";
import { whileWriting } from "../support/writer.ts";

const TWO_TABLES = "create table first (id int primary key); create table second (id int primary key)";
const MANY_ROWS = `create table stock (id int primary key, n int, pad text);
  insert into stock select id, id % 10, repeat('x', 100) from generate_series(1, 200000) id`;
const DIGEST = { where: "n < 5", columns: "count(*), count(distinct id), sum(id), sum(n), sum(length(pad))" };

async function load({ rowsift }: Scenario): Promise<void> {
  await rowsift.start();
  await rowsift.caughtUp();
}

test("a writer that was open when its table was added loses no row", async () => {
  const { source, destination, rowsift } = await streaming({ given: TWO_TABLES, tables: { first: {} } });
  const writer = await source.session();
  await writer.run("begin; insert into second values (1)");

  const reloaded = rowsift.reload({ tables: { first: {}, second: {} } });
  await expect
    .poll(() => source.query("select 1 from pg_publication_tables where tablename = 'second'"))
    .toHaveLength(1);
  // The other table does not wait for that writer.
  await source.run("insert into first values (1)");
  await expect.poll(() => destination.rows("first")).toEqual([["1"]]);
  await writer.run("insert into second values (2); commit");
  await reloaded;
  await rowsift.caughtUp();

  expect(await destination.rows("second")).toEqual([["1"], ["2"]]);
});

test.each([0, 3])("a transaction that spans a resync arrives once (xid epoch %i)", async (xidEpoch) => {
  const { source, destination, rowsift } = await streaming({
    source: postgresSource(xidEpoch ? { xidEpoch } : {}),
    given: TWO_TABLES,
    tables: { first: {} },
  });
  const writer = await source.session();
  await writer.run("begin; insert into first values (1)");
  await source.run("insert into first values (2)");
  await rowsift.caughtUp();

  const resync = rowsift.command("resync", "public.first");
  await expect.poll(() => destination.journals("first")).toHaveLength(2);
  await writer.run("commit");
  expect((await resync).status).toBe(0);
  await rowsift.caughtUp();

  expect(await destination.rows("first")).toEqual([["1"], ["2"]]);
  expect(await destination.journalKeys("first")).toEqual(["2", "1"]);
});

test("a load converges while rows move, cross the filter and change their keys", async () => {
  const stage = await scenario({
    given: `${MANY_ROWS}; update stock set pad = '${largeText("pad")}' where id % 500 = 0`,
    tables: { stock: { where: DIGEST.where } },
  });

  await whileWriting(
    (turn) =>
      stage.source.run(`update stock set n = (n + 3) % 10 where id = ${((turn * 37) % 400) * 500};
      update stock set id = -id where id = ${(turn * 7919) % 200000};
      delete from stock where id = ${(turn * 104729) % 200000}`),
    () => load(stage),
  );
  await stage.rowsift.caughtUp();

  await stage.expectEqual("stock", DIGEST);
});

test("a load converges while the table is altered and rewritten", async () => {
  const stage = await scenario({ given: MANY_ROWS, tables: { stock: { where: DIGEST.where } } });
  const { source, rowsift, expectEqual } = stage;
  await rowsift.start();

  await source.run("delete from stock where id % 3 = 0");
  await source.run("vacuum full stock");
  await source.run("alter table stock add cut int; insert into stock values (0, 0, '', 7)");
  await rowsift.caughtUp();

  await expectEqual("stock", { ...DIGEST, columns: `${DIGEST.columns}, sum(cut)` });
});

test("a commit that is streamed before it can be read is waited for", async () => {
  const body = largeText("body");
  const { source, destination, rowsift } = await streaming({
    source: postgresSource({
      settings: { synchronous_standby_names: "absent", synchronous_commit: "local" },
    }),
    given: `create table pages (id int primary key, live bool, body text); insert into pages values (1, false, '${body}')`,
    tables: { pages: { where: "live" } },
  });
  const writer = await source.session();
  const waiting = "from pg_stat_activity where wait_event = 'SyncRep'";

  const commit = writer.run("set synchronous_commit = on; update pages set live = true");
  await expect.poll(() => source.admin.query(`select 1 ${waiting}`)).toHaveLength(1);
  const end = await source.admin.value("select pg_current_wal_flush_lsn()");
  await expect
    .poll(() => source.admin.value(`select bool_or(sent_lsn >= '${end}') from pg_stat_replication`))
    .toBe("t");
  // Starting another process gives a re-read ample time to come too early.
  await rowsift.command("status");
  await source.admin.run(`select pg_cancel_backend(pid) ${waiting}`);
  await commit;
  await rowsift.caughtUp();

  expect(await destination.rows("pages")).toEqual([["1", "true", body]]);
});

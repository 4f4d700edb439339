import { expect, onTestFinished, test } from "vitest";
import { PostgresSource } from "../../src/sources/postgres/source.ts";
import { logEnd, ofSlot } from "../e2e/slot.ts";
import { postgresDestination } from "../support/destinations/postgres.ts";
import { scenario, streaming } from "../support/scenario.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { BANK, expectEqualAndPrivate, startPgbench } from "./bank.ts";
import { report, sized, TIME_LIMIT } from "./size.ts";

test("pgbench is undisturbed by a role that can only replicate and select", TIME_LIMIT, async () => {
  const stage = await scenario({
    ...BANK,
    given: `${BANK.given}; create table archive (id int primary key, note text);
      insert into archive select id, md5(id::text) from generate_series(1, ${sized(20_000, 1_000_000)}) id;
      create publication shared for table accounts, transfers, orders, archive`,
    config: { merge: { every: "24h" } },
  });
  const { source, rowsift } = stage;
  const reader = `${source.name}_reader`;
  await source.admin.run(`create role ${reader} login replication password '${source.password}';
    grant select on all tables in schema public to ${reader};
    alter role ${reader} set default_transaction_read_only = on`);
  rowsift.configure({ source: { url: source.url.replace(source.name, reader), publication: "shared" } });
  const pgbench = await startPgbench(stage);

  await rowsift.start();
  await rowsift.caughtUp();
  await rowsift.reload({ tables: { ...BANK.tables, archive: {} } });
  expect((await rowsift.command("verify")).status).toBe(0);
  // No merge is due for a day, and yet the source may drop its log.
  const end = await logEnd(source);
  await expect
    .poll(
      async () => {
        await source.admin.run("checkpoint");
        return ofSlot(source, `restart_lsn >= '${end}'`);
      },
      { interval: 500 },
    )
    .toBe("t");
  const summary = await pgbench.stop();

  expect(summary).toMatch(/transactions skipped: 0 /);
  expect(summary).toMatch(/latency limit: 0\//);
  report(summary);
  await rowsift.caughtUp();
  await expectEqualAndPrivate(stage);
});

test.each(["primary key", ""])("a read that nobody takes up gives way to an ALTER (%s)", async (key) => {
  const database = await postgresSource()();
  onTestFinished(() => database.close());
  await database.run(`create table wide (id int ${key}, note text);
    insert into wide select id, repeat('x', 1000) from generate_series(1, 20000) id`);
  const log = { info() {}, warn() {}, error() {} };
  const endpoint = { url: database.url, directory: "." };
  const source = new PostgresSource({
    endpoint,
    pipeline: "test",
    signal: new AbortController().signal,
    log,
  });
  onTestFinished(() => source.close());
  const [{ table }] = (await source.inspect(() => true)).entries;
  const read = source.read({ table, key: key ? [0] : [], columns: [0, 1] }, { milliseconds: 60_000 });
  await read.next();

  await database.run("set lock_timeout = '10s'; alter table wide add extra int");

  const rest = async () => {
    for await (const _ of read);
  };
  await expect(rest()).rejects.toMatchObject({ code: "TABLE_BUSY" });
});

test("the application is protected while the stream is held up", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table notes (id int primary key); create table busy (id int primary key);
      create table events (id int) partition by list (id); alter table events replica identity full`,
    tables: { notes: {}, busy: {}, events: {} },
    destination: postgresDestination(),
  });
  const works = (sql: string) => expect.poll(() => source.run(sql).then(() => true, String)).toBe(true);
  // A change of columns waits for the destination, and the stream waits with it.
  await destination.run("begin; lock table public.busy");
  await source.run("alter table busy add extra int; insert into busy values (1, 1)");
  await expect.poll(() => source.admin.query("select 1 from pg_locks where not granted")).not.toEqual([]);

  await source.run("insert into notes values (1); alter table notes drop constraint notes_pkey");
  await works("update notes set id = 2");
  // A partition does not inherit its parent's replica identity.
  await source.run("create table events_1 partition of events default; insert into events values (1)");
  await works("update events set id = 2");

  await source.admin.run("alter system set synchronous_standby_names = '*'");
  await source.admin.run("select pg_reload_conf()");
  await expect.poll(() => ofSlot(source, "active")).toBe("f");
  await source.admin.run("alter system reset synchronous_standby_names");
  await source.admin.run("select pg_reload_conf()");
  await destination.run("commit");
  expect((await rowsift.exited()).stderr).toContain("synchronous_standby_names");
});

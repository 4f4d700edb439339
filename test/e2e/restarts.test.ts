import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { DUCKDB_FILE, openDuckdb } from "../support/destinations/duckdb.ts";
import { scenario, streaming } from "../support/scenario.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { whileWriting } from "../support/writer.ts";
import { expectRefusal } from "./refusal.ts";
import { logEnd, ofSlot } from "./slot.ts";

const NOTES = { given: "create table notes (id int primary key)", tables: { notes: {} } };

async function holdFile(directory: string) {
  const reader = await openDuckdb(join(directory, DUCKDB_FILE), "READ_ONLY");
  onTestFinished(reader.close);
  return reader;
}

test.each(["SIGINT", "SIGTERM"] as const)(
  "%s stops rowsift cleanly, and it goes on from there",
  async (signal) => {
    const { source, destination, rowsift } = await streaming(NOTES);
    await source.run("insert into notes values (1)");

    expect((await rowsift.stop(signal)).status).toBe(0);
    expect(rowsift.logs.filter(({ code }) => code)).toEqual([]);
    await source.run("insert into notes values (2)");
    await rowsift.runOnce();

    expect(await destination.journalKeys("notes")).toEqual(["1", "2"]);
  },
);

test("rowsift reconnects when its connections are cut, and journals each change once", async () => {
  const { source, destination, rowsift } = await streaming(NOTES);
  const [[application]] = await source.query("select pg_backend_pid()");

  await whileWriting(
    (id) => source.run(`insert into notes values (${id})`),
    async () => {
      for (let cut = 0; cut < 2; cut++) {
        await source.admin.run(`select pg_terminate_backend(pid) from pg_stat_activity
          where usename = '${source.name}' and pid <> ${application}`);
        await rowsift.caughtUp();
      }
    },
  );
  await rowsift.caughtUp();

  expect(await destination.journalKeys("notes")).toEqual(
    (await source.query("table notes order by id")).flat(),
  );
});

test("rowsift outlives a crash of the server, whose slot falls back to an older position", async () => {
  const { source, destination, rowsift } = await streaming(NOTES);
  await source.run("insert into notes values (1)");
  await rowsift.caughtUp();

  // When a backend dies, the server ends all the others and recovers from its log.
  process.kill(Number(await ofSlot(source, "active_pid")), "SIGKILL");
  await expect.poll(() => source.run("select").catch(() => "lost")).toBe("lost");
  const application = await vi.waitFor(source.session, { timeout: 30_000 });
  await application.run("insert into notes values (2)");
  await rowsift.caughtUp();

  expect(await destination.journalKeys("notes")).toEqual(["1", "2"]);
});

test("a crash inside a transaction of key changes loses and repeats nothing", async () => {
  const rows = 300_000;
  const { source, destination, rowsift } = await streaming({
    given: `${NOTES.given}; insert into notes select generate_series(1, ${rows})`,
    tables: NOTES.tables,
  });
  const journal = await destination.sqlName(
    (await destination.journals("notes")).map(({ schema, name }) => `${schema}.${name}`)[0],
  );

  await source.run("update notes set id = -id");
  await expect
    .poll(() => destination.query(`select count(*) > 0 from ${journal}`), { interval: 5 })
    .toEqual([["true"]]);
  await rowsift.kill();
  // A reader sees all of the transaction or none of it.
  expect(await destination.rows("notes", "count(*), count(distinct sign(id))")).toEqual([[`${rows}`, "1"]]);
  await rowsift.runOnce();

  expect(await destination.rows("notes", "count(*), max(id)")).toEqual([[`${rows}`, "-1"]]);
  expect(await destination.query(`select count(*), count(distinct id) from ${journal}`)).toEqual([
    [`${rows * 2}`, `${rows * 2}`],
  ]);
});

test("a load goes on after a crash from where it was", async () => {
  // The filter cannot get past the last row while the gatekeeper holds its lock.
  const { source, destination, rowsift } = await scenario({
    given: `create table scans (id int primary key, pad text);
      insert into scans select id, repeat('x', 1000) from generate_series(1, 60000) id;
      create function passes(id int) returns bool immutable language plpgsql
        as 'begin if id = 60000 then perform pg_advisory_xact_lock(1); end if; return true; end'`,
    tables: { scans: { where: "passes(id)" } },
  });
  const gatekeeper = await source.session();
  await gatekeeper.run("select pg_advisory_lock(1)");
  await rowsift.start();
  const findShadow = () =>
    destination.query("select table_name from duckdb_tables() where table_name like 'scans_LOADING_%'");
  await expect.poll(findShadow).toHaveLength(1);
  const [[shadow]] = await findShadow();
  // A count sees only committed rows, unlike the catalogue's estimate.
  await expect
    .poll(() => destination.query(`select count(*) > 0 from public."${shadow}"`))
    .toEqual([["true"]]);

  await rowsift.kill();
  await gatekeeper.run("select pg_advisory_unlock(1); delete from scans where id in (1, 59999)");
  await rowsift.runOnce();

  expect(await destination.rows("scans", "count(*), count(distinct id)")).toEqual([["59998", "59998"]]);
  expect(await rowsift.table("scans")).toMatchObject({ phase: "streaming", generation: 1 });
});

test("what was read but not stored is never acknowledged", async () => {
  const { source, destination, rowsift, directory } = await streaming(NOTES);
  const reader = await holdFile(directory);

  // The rows of one COPY share a log position.
  execFileSync(join(source.server.bin, "psql"), [source.url, "-Xc", "copy notes from stdin"], {
    input: "1\n2\n3\n",
  });
  const end = await logEnd(source);
  const now = await source.admin.value("select now()");
  const answered = `select bool_or(sent_lsn >= '${end}' and reply_time > '${now}') from pg_stat_replication`;
  await expect.poll(() => source.admin.value(answered)).toBe("t");
  expect(await ofSlot(source, `confirmed_flush_lsn < '${end}'`)).toBe("t");
  await rowsift.kill();
  reader.close();
  await rowsift.runOnce();

  expect(await destination.journalKeys("notes")).toEqual(["1", "2", "3"]);
});

test("a huge transaction passes through a small heap while the destination stalls", async () => {
  const { source, destination, rowsift, directory } = await scenario({
    ...NOTES,
    source: postgresSource({ settings: { wal_sender_timeout: "3s" } }),
  });
  rowsift.env = { NODE_OPTIONS: "--max-old-space-size=96" };
  await rowsift.start();
  await rowsift.caughtUp();
  const sender = await ofSlot(source, "active_pid");
  const reader = await holdFile(directory);

  await source.run("insert into notes select generate_series(1, 600000); delete from notes where id > 10");
  // The stall outlasts the sender's patience, so only keepalives save the connection.
  await source.run("select pg_sleep(5)");
  reader.close();
  await rowsift.caughtUp();

  expect(await destination.rows("notes", "count(*), max(id)")).toEqual([["10", "10"]]);
  expect(await ofSlot(source, "active_pid")).toBe(sender);
});

test("rowsift waits while a reader has the file, and `query` works throughout", async () => {
  const { source, rowsift, directory } = await streaming(NOTES);
  const count = () => rowsift.json("query", "select count(*)::int as n from public.notes");
  const reader = await holdFile(directory);

  await source.run("insert into notes values (1)");
  expect((await reader.read("from public.notes")).getRows()).toEqual([]);
  expect(await count()).toEqual([{ n: 0 }]);
  reader.close();
  await rowsift.caughtUp();

  expect(await count()).toEqual([{ n: 1 }]);
  await rowsift.stop();
  expect(await count()).toEqual([{ n: 1 }]);
});

test("readers see whole transactions across tables", async () => {
  const { source, destination, rowsift } = await streaming({
    given: "create table debits (id int primary key); create table credits (id int primary key)",
    tables: { debits: {}, credits: {} },
  });
  const totals = "select (select count(*) from public.debits), (select count(*) from public.credits)";

  await whileWriting(
    (id) => source.run(`insert into debits values (${id}); insert into credits values (${id})`),
    async () => {
      for (const seen = new Set(); seen.size < 5 && rowsift.running; ) {
        const [[debits, credits]] = await destination.query(totals);
        expect(credits).toBe(debits);
        seen.add(debits);
      }
    },
  );
});

test("a second process on the same config is refused, and the first goes on", async () => {
  const { source, destination, rowsift } = await streaming(NOTES);

  expectRefusal(await rowsift.command("run"), { status: 1, says: /already/ });
  await source.run("insert into notes values (1)");
  await rowsift.caughtUp();

  expect(await destination.journalKeys("notes")).toEqual(["1"]);
});

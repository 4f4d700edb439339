import { expect, test } from "vitest";
import { type Scenario, scenario, streaming } from "../support/scenario.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { expectRefusal } from "./refusal.ts";
import { expectLogReleased, ofSlot } from "./slot.ts";

const FARES = {
  given: "create table fares (id int primary key); insert into fares values (1)",
  tables: { fares: {} },
};

test("the slot keeps up with noise, rows that are filtered out, and changes that await their merge", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `${FARES.given}; create table noise (pad text)`,
    tables: { fares: { where: "id < 10" } },
    config: { merge: { every: "24h" } },
  });
  const elsewhere = await postgresSource()();

  for (const [database, sql] of [
    [source, "insert into noise select repeat('z', 900) from generate_series(1, 5000)"],
    [elsewhere, "create table noise as select generate_series(1, 5000)"],
    [source, "insert into fares select generate_series(10, 5000)"],
    [source, "insert into fares values (2)"],
  ] as const) {
    await database.run(sql);
    await expectLogReleased(source);
  }
  await elsewhere.close();

  expect(await destination.rows("fares")).toEqual([["1"]]);
  await rowsift.kill();
  await rowsift.runOnce();
  expect(await destination.rows("fares")).toEqual([["1"], ["2"]]);
});

const GAPS = {
  dropped: (slot: string) => [`select pg_drop_replication_slot('${slot}')`],
  "made again": (slot: string) => [
    ...GAPS.dropped(slot),
    `select pg_create_logical_replication_slot('${slot}', 'pgoutput')`,
  ],
  "moved ahead": (slot: string) => [`select pg_replication_slot_advance('${slot}', pg_current_wal_lsn())`],
  invalidated: () =>
    Array(3).fill(["select pg_logical_emit_message(true, 'x', ''), pg_switch_wal()", "checkpoint"]).flat(),
};

async function withGap(gap: keyof typeof GAPS, config = {}): Promise<Scenario> {
  const source = postgresSource(gap === "invalidated" ? { settings: { max_slot_wal_keep_size: 0 } } : {});
  const stage = await scenario({ ...FARES, source, config });
  await stage.rowsift.runOnce();
  await expect.poll(() => ofSlot(stage.source, "active")).toBe("f");
  const [slot] = await stage.source.slots();
  await stage.source.run("delete from fares; insert into fares values (2)");
  for (const sql of GAPS[gap](slot)) await stage.source.admin.run(sql);
  return stage;
}

test.each(Object.keys(GAPS) as (keyof typeof GAPS)[])(
  "a slot that was %s is a gap, which resync closes",
  async (gap) => {
    const { destination, rowsift } = await withGap(gap);

    expectRefusal(await rowsift.command("run"), { status: 1, says: /LOG_GAP/ });
    expect(await destination.rows("fares")).toEqual([["1"]]);

    expect((await rowsift.command("resync")).status).toBe(0);
    await rowsift.runOnce();
    expect(await destination.rows("fares")).toEqual([["2"]]);
  },
);

test("on_log_gap: resync closes a gap by itself", async () => {
  const { source, destination, rowsift } = await withGap("made again", { on_log_gap: "resync" });

  await rowsift.runOnce();

  expect(await destination.rows("fares")).toEqual([["2"]]);
  expect(await source.slots()).toHaveLength(1);
});

test("two configs never share a slot", async () => {
  const { source, rowsift } = await scenario(FARES);
  await rowsift.runOnce();

  rowsift.configure({ destination: "duckdb:other.duckdb" });
  await rowsift.runOnce();

  expect(await source.slots()).toHaveLength(2);
});

test("a slot that the user names is used", async () => {
  const { source, rowsift, expectEqual } = await scenario(FARES);
  rowsift.configure({ source: { url: source.url, slot: "chosen" } });

  await rowsift.runOnce();

  expect(await source.slots()).toEqual(["chosen"]);
  await expectEqual("fares");
});

test("teardown drops what rowsift made, and leaves the data and other people's things", async () => {
  const { source, destination, rowsift } = await scenario(FARES);
  await source.run("select pg_create_logical_replication_slot('theirs', 'pgoutput')");
  await source.run("create publication theirs for table fares");
  await rowsift.runOnce();
  const [own] = (await source.slots()).filter((slot) => slot !== "theirs");

  expect((await rowsift.command("teardown", "--dry-run")).stdout).toContain(own);
  expect(await source.slots()).toContain(own);
  expect((await rowsift.command("teardown")).status).toBe(0);

  expect(await source.slots()).toEqual(["theirs"]);
  expect(await source.publications()).toEqual(["theirs"]);
  expect(await destination.rows("fares")).toEqual([["1"]]);
  expect((await rowsift.command("teardown")).status).toBe(0);
});

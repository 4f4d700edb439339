import { expect, onTestFinished, test } from "vitest";
import { type Scenario, scenario } from "../support/scenario.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { ask, BANK, expectEqualAndPrivate, expectPromisesKept, startPgbench } from "./bank.ts";
import { startStandby } from "./cluster.ts";
import { startProxy } from "./proxy.ts";

/** A running pipeline whose slot has been synced to a standby. Older servers cannot sync slots. */
async function withStandby(name: string, settings: string[] = []) {
  const source = postgresSource({ version: 18 });
  const stage: Scenario = await scenario({ ...BANK, source });
  const { rowsift } = stage;
  const standby = await startStandby(stage.source.server, name, settings);
  onTestFinished(standby.stop);
  const proxy = await startProxy(stage.source.url);
  rowsift.configure({ source: proxy.url });
  await rowsift.start();
  await rowsift.caughtUp();

  async function syncSlot(): Promise<void> {
    await expect
      .poll(async () => {
        // The primary's slot moves on only at such a record.
        await stage.source.admin.run("select pg_log_standby_snapshot()");
        await rowsift.caughtUp();
        await standby.ask("select pg_sync_replication_slots()").catch(() => {});
        return standby.ask("select 1 from pg_replication_slots where synced and not temporary");
      })
      .toHaveLength(1);
  }
  return { stage, standby, proxy, syncSlot, promotedUrl: standby.moved(stage.source.url) };
}

test("rowsift keeps step with a slow synchronous standby, and goes on there after a failover", async () => {
  const { stage, standby, proxy, syncSlot, promotedUrl } = await withStandby("slow", [
    "recovery_min_apply_delay=50ms",
  ]);
  const { source, rowsift } = stage;
  await syncSlot();
  for (const setting of [
    "synchronous_standby_names = 'slow'",
    "synchronized_standby_slots = 'slow'",
    "synchronous_commit = remote_apply",
  ]) {
    await source.admin.run(`alter system set ${setting}`);
  }
  await source.admin.run("set synchronous_commit = local; select pg_reload_conf()");
  const before = await startPgbench(stage);
  await expect.poll(async () => (await stage.destination.rows("orders")).length).toBeGreaterThan(5);
  await before.stop();

  proxy.redirect(standby);
  await expect.poll(() => rowsift.output).toContain("SOURCE_IS_STANDBY");
  await source.admin.run("alter system reset all");
  await source.admin.run("select pg_reload_conf()");
  await standby.ask("select pg_promote()");
  await (await startPgbench(stage, promotedUrl)).stop();
  await rowsift.caughtUp();

  await expectPromisesKept(stage, promotedUrl);
  expect(await rowsift.table("transfers")).toMatchObject({ generation: 1 });
});

test("a failover to a standby that was behind rowsift is a gap, however far its log has grown since", async () => {
  const { stage, standby, proxy, syncSlot, promotedUrl } = await withStandby("late");
  const { source, rowsift } = stage;
  await syncSlot();
  await standby.ask("select pg_promote()");
  await source.run("insert into transfers values (-1, 0)");
  await rowsift.caughtUp();
  await ask(promotedUrl, "insert into transfers values (-2, 0)");
  await standby.ask("select pg_switch_wal(), pg_logical_emit_message(true, 'filler', '')");

  proxy.redirect(standby);

  await expect.poll(() => rowsift.running).toBe(false);
  expect(await rowsift.exited()).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/promoted or restored/),
  });
  expect((await rowsift.command("resync")).status).toBe(0);
  await expectEqualAndPrivate(stage, promotedUrl);
});

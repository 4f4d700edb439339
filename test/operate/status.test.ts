import { expect, test } from "vitest";
import { scenario, streaming } from "../support/scenario.ts";

const ORDERS = `create table orders (id int primary key, region text);
                insert into orders values (1, 'eu'), (2, 'eu'), (3, 'us')`;
const tables = { orders: { where: "region = 'eu'" } };

test("status tells rows, lag and every slot's WAL, whether or not run is up", async () => {
  const { source, rowsift } = await scenario({ given: ORDERS, tables, config: { merge: { every: "1h" } } });
  expect((await rowsift.command("status")).stdout).toContain("has not run yet");
  await source.admin.run("select pg_create_logical_replication_slot('forgotten', 'pgoutput')");
  await rowsift.start();
  await rowsift.caughtUp();
  await source.run("update orders set region = 'eu' where id = 3");

  const waiting = await rowsift.json("status");
  expect(waiting).toMatchObject({
    running: true,
    lagSeconds: expect.any(Number),
    tables: [{ id: "public.orders", rows: 2, counts: { loaded: 2, entered: 1 } }],
    slots: [
      { name: "forgotten", own: false, active: false },
      { own: true, active: true },
    ],
  });
  expect(waiting.nextMergeAt).toBeGreaterThan(Date.now());
  await rowsift.caughtUp();
  expect((await rowsift.stop()).stderr).toMatch(/keeps WAL.*teardown/);

  await source.run("insert into orders select n, 'us' from generate_series(10, 5000) n");
  const stopped = await rowsift.json("status");
  expect(stopped).toMatchObject({ running: false, lastMergeAt: expect.any(Number), tables: [{ rows: 3 }] });
  expect(stopped.lagBytes).toBeGreaterThan(300_000);
  expect(stopped.slots[1].retainedBytes).toBeGreaterThanOrEqual(stopped.lagBytes);
  const { stdout } = await rowsift.command("status");
  expect(stdout).toMatch(/public\.orders +paused +3 .* [kM]B .* ago/);
  expect(stdout).toMatch(/forgotten +idle +[\d.]+ [kM]B/);
});

test("while the source refuses it, status says why and the lag grows", async () => {
  const { source, rowsift } = await streaming({ given: ORDERS, tables });
  await source.admin.run(`alter role ${source.name} connection limit 0;
    select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'rowsift'`);
  await expect.poll(() => rowsift.logs.some(({ retryInMilliseconds }) => retryInMilliseconds)).toBe(true);
  const { status, stdout } = await rowsift.command("status", "--json");
  expect(status).toBe(1);
  const report = JSON.parse(stdout);
  expect(report).toMatchObject({
    running: true,
    connected: false,
    error: { retry: true },
    tables: [{ rows: 2 }],
  });
  expect(report.lagSeconds).toBeGreaterThan(1.9);
});

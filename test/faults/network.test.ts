import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Pool } from "../../src/drivers/postgres/pool.ts";
import { postgresDestination } from "../support/destinations/postgres.ts";
import { scenario } from "../support/scenario.ts";
import { postgresServer } from "../support/servers.ts";
import { ask, BANK, expectPromisesKept, expectWholeTransactions, startPgbench } from "./bank.ts";
import { startProxy } from "./proxy.ts";
import { sized, TIME_LIMIT } from "./size.ts";

test("connections to either side are cut, stalled and left half open", TIME_LIMIT, async () => {
  const stage = await scenario({ ...BANK, destination: postgresDestination() });
  const { source, destination, rowsift } = stage;
  const proxies = [await startProxy(source.url), await startProxy(destination.driver.endpoint as string)];
  rowsift.configure({ source: proxies[0].url, destination: proxies[1].url });
  await rowsift.start();
  await rowsift.caughtUp();
  const pgbench = await startPgbench(stage);
  async function recovers() {
    await rowsift.caughtUp();
    await expectWholeTransactions(stage);
  }

  for (let round = 0; round < sized(1, 5); round++) {
    for (const proxy of proxies) {
      proxy.cut();
      await recovers();
      proxy.stall();
      await sleep(sized(300, 2000 * round));
      proxy.resume();
      await recovers();
      proxy.halfOpen();
      await recovers();
    }
  }
  await pgbench.stop();
  await rowsift.caughtUp();

  await expectPromisesKept(stage);
});

test("a slow statement is waited for, but one on a dead connection fails and frees its locks", async () => {
  const server = await postgresServer();
  const proxy = await startProxy(server.url);
  const poolOf = (url: string) => {
    const pool = new Pool({
      endpoint: { url, directory: "." },
      side: "source",
      signal: new AbortController().signal,
    });
    onTestFinished(() => pool.close());
    return pool;
  };

  const slow = poolOf(`${server.url}?connect_timeout=1`).query("select 1 as one from pg_sleep(3)");
  const dead = poolOf(proxy.url).use(async (client) => {
    await client.query("select pg_advisory_lock(1)");
    proxy.halfOpen();
    await client.query("select");
  });

  await expect(dead).rejects.toMatchObject({ code: "CONNECTION_LOST", retry: true });
  await expect.poll(() => ask(server.url, "select pg_try_advisory_lock(1)")).toEqual([["t"]]);
  expect(await slow).toEqual([{ one: 1 }]);
});

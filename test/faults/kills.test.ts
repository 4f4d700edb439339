import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { duckdbDestination } from "../support/destinations/duckdb.ts";
import { postgresDestination } from "../support/destinations/postgres.ts";
import { streaming } from "../support/scenario.ts";
import { BANK, expectPromisesKept, expectWholeTransactions, startPgbench } from "./bank.ts";
import { report, sized, TIME_LIMIT } from "./size.ts";

/** For each of the two destinations. */
const KILLS = Number(process.env.ROWSIFT_KILLS ?? sized(6, 200)) / 2;
const DESTINATIONS = { DuckDB: duckdbDestination(), PostgreSQL: postgresDestination() };

test.each(["DuckDB", "PostgreSQL"] as const)(
  "kills at random moments cost %s nothing",
  TIME_LIMIT,
  async (name) => {
    const stage = await streaming({ ...BANK, destination: DESTINATIONS[name] });
    const { rowsift } = stage;
    const pgbench = await startPgbench(stage);
    let startUp = 1000;

    for (let kill = 1; kill <= KILLS; kill++) {
      await sleep(Math.random() * 300);
      await rowsift.kill();
      await expectWholeTransactions(stage);
      const began = Date.now();
      const started = rowsift.start();
      // Every third kill comes while it is still recovering from the last.
      if (kill % 3 === 2) {
        started.catch(() => {});
        await sleep(Math.max(0, startUp * (0.5 + Math.random() / 2) - 150));
      } else {
        await started;
        startUp = Date.now() - began;
      }
    }
    await rowsift.kill();
    const summary = await pgbench.stop();
    await rowsift.runOnce();

    await expectPromisesKept(stage);
    expect(await stage.source.slots()).toHaveLength(1);
    report(`${KILLS} kills into ${name}, over ${/processed: (\d+)/.exec(summary)?.[1]} transactions`);
  },
);

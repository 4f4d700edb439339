import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { postgresDestination } from "../support/destinations/postgres.ts";
import { Rowsift } from "../support/rowsift.ts";
import { type Scenario, streaming } from "../support/scenario.ts";
import { BANK, expectPromisesKept, startPgbench } from "./bank.ts";

/** With a temporary folder of its own it cannot see the first, as if on another machine. */
function another({ directory, source, destination }: Scenario, config: Record<string, unknown>): Rowsift {
  const home = join(directory, "other");
  mkdirSync(home);
  const rowsift = new Rowsift(home);
  rowsift.env = { TMPDIR: home };
  rowsift.configure({ source: source.url, destination: destination.driver.endpoint, ...config });
  onTestFinished(() => rowsift.close());
  return rowsift;
}

test("a second process takes the pipeline over, and the first stops without another write", async () => {
  const stage = await streaming({ ...BANK, destination: postgresDestination() });
  const pgbench = await startPgbench(stage);
  const second = another(stage, { tables: BANK.tables, ...BANK.config });

  await second.start();

  expect(await stage.rowsift.exited()).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("taken over"),
  });
  await pgbench.stop();
  await second.stop();
  await stage.rowsift.runOnce();
  await expectPromisesKept(stage);
});

test("two pipelines share a source and a destination, and one's teardown leaves the other alone", async () => {
  const stage = await streaming({ ...BANK, destination: postgresDestination() });
  const { source, destination, rowsift } = stage;
  const second = another(stage, {
    name: "large",
    tables: { transfers: { where: "amount > 50", as: "public.large" } },
  });
  const pgbench = await startPgbench(stage);

  await second.start();
  await pgbench.stop();
  await second.stop();
  await second.runOnce();
  expect(await destination.rows("large", "count(*), sum(id)")).toEqual(
    await source.query("select count(*), sum(id) from transfers where amount > 50"),
  );
  expect((await second.command("teardown")).status).toBe(0);
  await source.run("insert into transfers (amount) values (0)");
  await rowsift.caughtUp();

  expect(await source.slots()).toHaveLength(1);
  await expectPromisesKept(stage);
});

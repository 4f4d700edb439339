import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { STATE_FORMAT } from "../../src/model/state.ts";
import { expectRefusal } from "../e2e/refusal.ts";
import { postgresDestination } from "../support/destinations/postgres.ts";
import { scenario } from "../support/scenario.ts";

/** What rowsift 0.1.0 left: orders 1 and 2 merged, and the delete of 2 still in the journal. Never edit it. */
const FORMAT_1 = readFileSync(new URL("state-format-1.sql", import.meta.url), "utf8");

async function withOldState() {
  const stage = await scenario({
    given:
      "create table orders (id int primary key, region text); insert into orders values (1, 'eu'), (3, 'eu'), (4, 'us')",
    tables: { orders: { where: "region = 'eu'", deletes: "soft" } },
    // The server that this state followed is gone.
    config: { on_log_gap: "resync" },
    destination: postgresDestination(),
  });
  await stage.destination.run(FORMAT_1);
  return stage;
}

test("state that an earlier build wrote is taken up, journal and all", async () => {
  const { source, destination, rowsift } = await withOldState();
  expect(await rowsift.table("orders")).toMatchObject({ phase: "streaming", generation: 1 });

  await rowsift.runOnce();

  expect(await destination.rows("orders", "id, _rowsift_deleted")).toEqual([
    ["1", "f"],
    ["2", "t"],
    ["3", "f"],
  ]);
  expect(await source.slots()).toEqual([`rowsift_default_${/"pipelineId":"(\w+)"/.exec(FORMAT_1)?.[1]}`]);
});

test("state in a newer format is refused, and nothing is touched on either side", async () => {
  const { source, destination, rowsift } = await withOldState();
  await destination.run(`update _rowsift.pipelines set format = ${STATE_FORMAT + 1}`);
  const before = await destination.everything();

  for (const verb of ["run", "teardown"]) {
    expectRefusal(await rowsift.command(verb), { status: 1, says: /Upgrade rowsift/ });
  }

  expect(await destination.everything()).toBe(before);
  expect([...(await source.slots()), ...(await source.publications())]).toEqual([]);
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scenario, streaming } from "../support/scenario.ts";
import { whileWriting } from "../support/writer.ts";

const where = "n % 2 = 0";
const SHOP = {
  given: `create table orders (id int primary key, n int, email text);
    insert into orders select id, id, 'hush-' || id from generate_series(1, 5000) id`,
  tables: { orders: { where, mask: { email: "hash" } } },
  config: { mask_key: "a key that stays private" },
};
const SAME = [{ table: "public.orders", missing: 0, extra: 0, different: 0 }];
const DAMAGE = `delete from public.orders where id = 4000;
  insert into public.orders values (4001, 0, ''), (9999, 0, '');
  update public.orders set n = null where id in (4002, 4004, 4006)`;
const DAMAGED = [{ table: "public.orders", missing: 1, extra: 2, different: 3 }];

/** Keeps away from the rows that DAMAGE touches. */
const churn = (turn: number) => `update orders set n = n + 1 where id = ${(turn * 7) % 3000};
  delete from orders where id = ${(turn * 11) % 3000};
  insert into orders values (${10_000 + turn}, ${turn}, 'hush')`;

test.each(["up", "down"])(
  "verify finds damage and nothing else under writes, while `run` is %s",
  async (state) => {
    const { source, destination, rowsift, expectEqual } = await streaming(SHOP);
    if (state === "down") await rowsift.stop();

    await whileWriting(
      (turn) => source.run(churn(turn)),
      async () => {
        expect((await rowsift.json("verify")).tables).toMatchObject(SAME);
      },
    );
    await destination.run(DAMAGE);
    await whileWriting(
      (turn) => source.run(churn(turn + 100_000)),
      async () => {
        const found = await rowsift.command("verify", "--json");
        expect(JSON.parse(found.stdout).tables).toMatchObject(DAMAGED);
        expect(found.status).toBe(1);

        await rowsift.command("verify", "--repair");
        expect((await rowsift.json("verify")).tables).toMatchObject(SAME);
      },
    );

    await (state === "up" ? rowsift.caughtUp() : rowsift.runOnce());
    await expectEqual("orders", { where, columns: "id, n" });
  },
);

test("--repair writes only the rows that differ", async () => {
  const { destination, rowsift, expectEqual } = await scenario(SHOP);
  await rowsift.runOnce();
  await destination.run(DAMAGE);

  await rowsift.command("verify", "--repair");

  await expectEqual("orders", { where, columns: "id, n" });
  expect((await destination.journalKeys("orders")).sort()).toEqual([
    "4000",
    "4001",
    "4002",
    "4004",
    "4006",
    "9999",
  ]);
  expect(await destination.everything()).not.toContain("hush");
});

test("a row that was duplicated in the copy counts as extra", async () => {
  const { destination, rowsift } = await scenario(SHOP);
  await rowsift.runOnce();
  await destination.run("insert into public.orders from public.orders where id = 2");

  expect((await rowsift.json("verify")).tables).toMatchObject([{ missing: 0, extra: 1, different: 0 }]);
  await rowsift.command("verify", "--repair");

  expect(await destination.query("select count(*) from public.orders where id = 2")).toEqual([["1"]]);
});

test("changes that await their merge are no alarm", async () => {
  const { source, rowsift } = await streaming({
    ...SHOP,
    config: { ...SHOP.config, merge: { every: "24h" } },
  });

  await source.run("update orders set n = n + 1 where id < 100");

  expect((await rowsift.json("verify", "public.orders")).tables).toMatchObject(SAME);
});

test("--report gives an auditor the position, rules, counts and digests, and no secret", async () => {
  const { source, rowsift, directory } = await scenario(SHOP);
  await rowsift.runOnce();

  expect((await rowsift.command("verify", "--report", "audit.json")).status).toBe(0);

  const report = readFileSync(join(directory, "audit.json"), "utf8");
  expect(JSON.parse(report).tables).toMatchObject(SAME);
  for (const fact of [/position/, /% 2/, /"hash"/, /\b2500\b/, /digest/i]) expect(report).toMatch(fact);
  for (const secret of ["hush", source.password, SHOP.config.mask_key]) expect(report).not.toContain(secret);
});

test("verify with a forgotten filter copies nothing", async () => {
  const { destination, rowsift } = await scenario({
    given:
      "create table orders (id int primary key, note text); insert into orders values (1, 'a'), (2, 'hush')",
    tables: { orders: { where: "id = 1" } },
  });
  await rowsift.runOnce();

  rowsift.configure({ tables: { orders: {} } });
  const { status, stderr } = await rowsift.command("verify");

  expect([status, stderr]).toEqual([2, expect.stringContaining("CONFIG_CHANGED")]);
  expect(await destination.everything()).not.toContain("hush");
});

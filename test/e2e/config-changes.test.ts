import { expect, test } from "vitest";
import { scenario, streaming } from "../support/scenario.ts";
import { whileWriting } from "../support/writer.ts";

const given = `create table orders (id int primary key, region text, card text);
  insert into orders values (1, 'eu', 'card-1'), (2, 'us', 'card-2'), (3, 'uk', 'card-3');
  create table notes (id int primary key); insert into notes values (1)`;
const ordersIn = (regions: string) => ({ orders: { where: `region in (${regions})` } });

test("SIGHUP adds a table", async () => {
  const { destination, rowsift } = await streaming({ given, tables: { orders: {} } });

  rowsift.configure({ tables: { orders: {}, notes: {} } });
  rowsift.signal("SIGHUP");

  await expect.poll(() => destination.rows("notes")).toEqual([["1"]]);
  expect(await rowsift.table("orders")).toMatchObject({ phase: "streaming", generation: 1 });
});

test("a new table that matches a pattern joins by itself", async () => {
  const { source, destination } = await streaming({
    given: "create table log_1 (id int primary key)",
    tables: { "public.log_*": { where: "id > 1" } },
  });

  await source.run("create table log_2 (id int primary key); insert into log_2 values (1), (2)");

  await expect.poll(() => destination.rows("log_2"), { timeout: 60_000, interval: 200 }).toEqual([["2"]]);
});

test("a removed table stays as it was, and is loaded afresh when it is put back", async () => {
  const { source, destination, rowsift } = await streaming({ given, tables: { orders: {}, notes: {} } });
  const [before] = await destination.journals("notes");

  await rowsift.reload({ tables: { orders: {} } });
  await source.run("update notes set id = 2");
  await rowsift.caughtUp();
  expect(await destination.rows("notes")).toEqual([["1"]]);
  expect(await source.query("select tablename from pg_publication_tables")).toEqual([["orders"]]);

  await rowsift.reload({ tables: { orders: {}, notes: {} } });
  await rowsift.caughtUp();
  expect(await destination.rows("notes")).toEqual([["2"]]);
  const added = (await destination.journals("notes")).filter(({ name }) => name !== before.name);
  expect(added).toMatchObject([{ name: expect.stringMatching(/_1$/) }]);
});

test("a changed filter moves only the rows that differ, as `plan` foretold", async () => {
  const { destination, rowsift } = await streaming({ given, tables: ordersIn("'eu', 'us'") });

  rowsift.configure({ tables: ordersIn("'eu', 'uk'") });
  expect((await rowsift.json("plan")).tables).toMatchObject([{ add: 1, remove: 1 }]);
  await rowsift.reload();
  await rowsift.caughtUp();

  expect(await destination.rows("orders", "id")).toEqual([["1"], ["3"]]);
  expect((await destination.journalKeys("orders")).sort()).toEqual(["2", "3"]);
});

test("a filter that changed while rowsift was down governs the backlog too", async () => {
  const { source, destination, rowsift } = await scenario({ given, tables: ordersIn("'eu', 'us'") });
  await rowsift.runOnce();

  await source.run(
    "insert into orders values (4, 'us', 'hush'), (5, 'uk', ''); update orders set card = 'hush' where id = 2",
  );
  rowsift.configure({ tables: ordersIn("'eu', 'uk'") });
  await rowsift.runOnce();

  expect(await destination.rows("orders", "id")).toEqual([["1"], ["3"], ["5"]]);
  expect(await destination.everything()).not.toContain("hush");
});

test.each([
  ["excluding", { columns: { exclude: ["card"] } }],
  ["masking", { mask: { card: "redact" } }],
])("%s a column wipes its old values, and undoing that brings them back", async (_, orders) => {
  const { source, destination, rowsift, expectEqual } = await streaming({ given, tables: { orders: {} } });
  await source.run("insert into orders values (4, 'eu', 'card-4')");
  await rowsift.caughtUp();

  await rowsift.reload({ tables: { orders } });
  await rowsift.caughtUp();
  await expectEqual("orders", { columns: "id, region" });
  expect(await destination.everything()).not.toContain("card-");

  await rowsift.reload({ tables: { orders: {} } });
  await rowsift.caughtUp();
  await expectEqual("orders", { columns: "id, region, card" });
});

test("a rule for a column reaches the earlier columns of its name, and no others", async () => {
  const readd = "alter table $ drop card; alter table $ add card text";
  const remake = "drop table $; create table $ (id int primary key, note text, card text)";
  const exclude = { columns: { exclude: ["card"] } };
  const mask = { mask: { card: "redact" } };
  const archive = { operations: ["insert", "update"] };
  const ignore = { new_columns: "ignore" };
  // The change on the source, the options before and after the edit, and whether the edit comes with the change.
  const cases = Object.entries<[string, object, object, boolean?]>({
    readded_excluded: [readd, {}, exclude],
    readded_masked: [readd, {}, mask],
    readded_ignored: [readd, ignore, { ...ignore, ...exclude }],
    readded_at_once: [readd, {}, exclude, true],
    remade_excluded: [remake, {}, exclude],
    remade_at_once: [remake, {}, exclude, true],
    remade_archive: [remake, archive, { ...archive, ...mask }, true],
    kept_masked: [readd, mask, mask],
    kept_ignored: [readd, ignore, ignore],
  });
  const each = (sql: string) => cases.map(([name]) => sql.replaceAll("$", name)).join(";");
  const tables = (pick: (options: (typeof cases)[0][1]) => object) =>
    Object.fromEntries(cases.map(([name, options]) => [name, pick(options)]));
  const { source, destination, rowsift } = await scenario({
    given: each("create table $ (id int primary key, note text, card text)"),
    tables: tables(([, before]) => before),
  });
  await rowsift.runOnce();
  await source.run(each("insert into $ values (1, 'note', 'card-$')"));
  await rowsift.runOnce();

  for (const [name, [change]] of cases) await source.run(change.replaceAll("$", name));
  rowsift.configure({ tables: tables(([, before, after, atOnce]) => (atOnce ? after : before)) });
  await rowsift.runOnce();
  expect(await destination.rows("readded_masked", "card__dropped")).toEqual([["card-readded_masked"]]);
  rowsift.configure({ tables: tables(([, , after]) => after) });
  await rowsift.runOnce();
  await rowsift.start();
  await rowsift.command("resync", "kept_masked", "kept_ignored");
  await rowsift.caughtUp();

  const left = (await destination.everything()).match(/card-\w+/g);
  expect(left).toEqual(["card-kept_ignored", "card-kept_ignored"]);
  expect(await destination.rows("remade_archive")).toEqual([["1", "note", null]]);
  expect(await destination.rows("kept_masked", "card__dropped")).toEqual([["***"]]);
  expect(await rowsift.table("kept_masked")).toMatchObject({ phase: "streaming", generation: 3 });
});

test("an invalid edit leaves the pipeline as it was", async () => {
  const { source, destination, rowsift } = await streaming({ given, tables: ordersIn("'eu'") });

  for (const [tables, says] of [
    [{ orders: { wher: "true" } }, /wher/],
    [{ orders: { where: "regoin = 'us'" } }, /regoin/],
    [{ orders: {}, ntoes: {} }, /ntoes/],
  ] as const) {
    rowsift.configure({ tables });
    rowsift.signal("SIGHUP");
    await expect.poll(() => JSON.stringify(rowsift.logs)).toMatch(says);
  }
  rowsift.configure({ tables: ordersIn("'eu'") });
  await source.run("insert into orders values (4, 'eu'), (5, 'us')");
  await rowsift.caughtUp();

  expect(await destination.rows("orders", "id")).toEqual([["1"], ["4"]]);
  expect(await rowsift.table("orders")).toMatchObject({ phase: "streaming", generation: 1 });
});

test("resync leaves no gap for readers, and their views survive", async () => {
  const { destination, rowsift } = await streaming({
    given: "create table notes (id int primary key); insert into notes select generate_series(1, 50000)",
    tables: { notes: {} },
  });
  await destination.run("update public.notes set id = 0 where id = 1; create view mine as from public.notes");

  await whileWriting(
    async () => expect(await destination.query("select count(*) from mine")).toEqual([["50000"]]),
    async () => {
      expect((await rowsift.command("resync", "public.notes")).status).toBe(0);
      await rowsift.caughtUp();
    },
  );

  expect(await destination.query("select min(id) from mine")).toEqual([["1"]]);
});

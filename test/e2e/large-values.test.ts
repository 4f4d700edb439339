import { expect, test } from "vitest";
import { scenario, streaming } from "../support/scenario.ts";
import { largeText } from "../support/values.ts";

const [A, B, C] = ["a", "b", "c"].map(largeText);
const PAGES = `create table pages (id int primary key, live bool, body text);
  insert into pages values (1, false, '${A}'), (2, true, '${B}'), (3, true, '${C}')`;

test("an untouched large value stays, and one set to NULL goes", async () => {
  const { source, destination, rowsift } = await streaming({ given: PAGES, tables: { pages: {} } });

  await source.run("update pages set live = true where id = 1; update pages set body = null where id = 2");
  await rowsift.caughtUp();

  expect(await destination.rows("pages")).toEqual([
    ["1", "true", A],
    ["2", "true", null],
    ["3", "true", C],
  ]);
});

test("changes in one merge are folded column by column", async () => {
  const { source, destination, rowsift } = await streaming({
    given: "create table essays (id int primary key, draft int, intro text, body text)",
    tables: { essays: {} },
  });

  await source.run(`insert into essays values (1, 0, '${A}', '${B}');
    update essays set intro = '${C}';
    update essays set draft = 1`);
  await rowsift.caughtUp();

  expect(await destination.rows("essays")).toEqual([["1", "1", C, B]]);
});

test("a row that enters the filter or changes its key brings its large value along", async () => {
  const { source, destination, rowsift } = await streaming({
    given: PAGES,
    tables: { pages: { where: "live" } },
  });

  await source.run(`update pages set live = true where id = 1;
    update pages set id = 20 where id = 2;
    update pages set live = false where id = 3;
    update pages set live = true where id = 3`);
  await rowsift.caughtUp();

  expect(await destination.rows("pages", "id, body")).toEqual([
    ["1", A],
    ["3", C],
    ["20", B],
  ]);
});

test("a filter on an untouched large value still decides rightly", async () => {
  const { source, destination, rowsift } = await streaming({
    given: PAGES,
    tables: { pages: { where: "live and body not like 'c:%'" } },
  });

  await source.run("update pages set live = true");
  await rowsift.caughtUp();

  expect(await destination.rows("pages", "id, body")).toEqual([
    ["1", A],
    ["2", B],
  ]);
  expect(await destination.journalKeys("pages")).not.toContain("3");
});

test("a re-read takes nothing from a private row that has reused the key", async () => {
  const { source, destination, rowsift } = await scenario({
    given: PAGES,
    tables: { pages: { where: "live" } },
  });
  await rowsift.runOnce();

  await source.run("update pages set live = true where id = 1");
  await source.run(
    `delete from pages where id = 1; insert into pages values (1, false, '${largeText("hush")}')`,
  );
  await rowsift.runOnce();

  expect(await destination.rows("pages", "id")).toEqual([["2"], ["3"]]);
  expect(await destination.everything()).not.toContain("hush");
});

test("a key that is itself stored out of line still finds its row", async () => {
  const [kept, removed] = [A.slice(0, 2400), B.slice(0, 2400)];
  const { source, destination, rowsift } = await streaming({
    given: `create table links (url text primary key, hits int);
      insert into links values ('${kept}', 0), ('${removed}', 0)`,
    tables: { links: { where: "hits < 10" } },
  });

  await source.run("update links set hits = 1; update links set hits = 10 where url like 'b:%'");
  await rowsift.caughtUp();

  expect(await destination.rows("links")).toEqual([[kept, "1"]]);
});

test("a soft delete keeps the row's last values, but a row that leaves the filter is gone", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `${PAGES}; update pages set live = true`,
    tables: { pages: { where: "live", deletes: "soft" } },
  });

  await source.run(`update pages set body = 'edited' where id = 2;
    update pages set live = false where id = 3;
    delete from pages where id < 3`);
  await rowsift.caughtUp();

  expect(await destination.rows("pages", "id, body, _rowsift_deleted")).toEqual([
    ["1", A, "true"],
    ["2", "edited", "true"],
  ]);
});

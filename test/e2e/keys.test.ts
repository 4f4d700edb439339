import { expect, test } from "vitest";
import { scenario, streaming } from "../support/scenario.ts";
import { whileWriting } from "../support/writer.ts";

test("two rows swap their keys", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table seats (coach int, seat int, guest text, primary key (coach, seat));
      insert into seats values (1, 1, 'Ada'), (1, 2, 'Bo')`,
    tables: { seats: {} },
  });

  await source.run(`update seats set seat = 0 where seat = 1;
    update seats set seat = 1 where seat = 2;
    update seats set seat = 2 where seat = 0`);
  await rowsift.caughtUp();

  expect(await destination.rows("seats")).toEqual([
    ["1", "1", "Bo"],
    ["1", "2", "Ada"],
  ]);
});

test("keys that differ only in where their parts divide are different keys", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table pairs (a text, b text, shown bool, primary key (a, b));
      insert into pairs values ('ab', 'c', true), ('a', 'bc', false), ('', 'abc', true)`,
    tables: { pairs: { where: "shown" } },
  });

  await source.run("delete from pairs where a in ('a', '')");
  await rowsift.caughtUp();

  expect(await destination.journal("pairs")).toEqual([["delete", "", "abc", null]]);
  expect(await destination.rows("pairs")).toEqual([["ab", "c", "true"]]);
});

test("the replica identity's index is the key, and not the primary key", async () => {
  const { source, rowsift, expectEqual } = await streaming({
    given: `create table users (id int primary key, login text not null unique);
      alter table users replica identity using index users_login_key;
      insert into users values (1, 'ada'), (2, 'bo'), (3, 'cy')`,
    tables: { users: {} },
  });

  await source.run(
    "update users set id = 9 where id = 1; update users set login = 'bob' where id = 2; delete from users where id = 3",
  );
  await rowsift.caughtUp();

  await expectEqual("users");
});

test("a table with whole old rows and no key keeps its twins and NULLs apart", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table votes (ward text, n int);
      alter table votes replica identity full;
      insert into votes values ('a', null), ('b', 1), ('b', 1), ('b', 1), ('c', 1), ('z', 1)`,
    tables: { votes: { where: "ward <> 'z'" } },
  });

  await source.run(`update votes set n = 5 where ward = 'a';
    delete from votes where ctid = (select min(ctid) from votes where ward = 'b');
    update votes set ward = case ward when 'z' then 'd' else 'z' end where ward in ('c', 'z')`);
  await rowsift.caughtUp();

  expect(await destination.rows("votes")).toEqual([
    ["a", "5"],
    ["b", "1"],
    ["b", "1"],
    ["d", "1"],
  ]);
  expect((await rowsift.command("verify")).status).toBe(0);
});

test("a keyless table that is written during its load gets each row once", async () => {
  const { source, rowsift, expectEqual } = await scenario({
    given: "create table ticks (n int); alter table ticks replica identity full",
    tables: { ticks: {} },
  });

  await whileWriting(
    (n) => source.run(`insert into ticks values (${n})`),
    async () => {
      await rowsift.start();
      await rowsift.caughtUp();
    },
  );
  await rowsift.caughtUp();

  await expectEqual("ticks");
});

test("no_key: append follows inserts, and the application can still update and delete", async () => {
  const { source, destination, rowsift } = await streaming({
    given: "create table clicks (page text); insert into clicks values ('home')",
    tables: { clicks: { no_key: "append" } },
  });

  await source.run(
    "insert into clicks values ('home'), ('cart'); update clicks set page = 'x'; delete from clicks",
  );
  await rowsift.caughtUp();

  expect(await destination.rows("clicks")).toEqual([["cart"], ["home"], ["home"]]);
});

test("`key` names the key of a table whose log has whole rows", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table rates (code text, rate int);
      alter table rates replica identity full;
      insert into rates values ('eur', 1), ('usd', 2)`,
    tables: { rates: { key: ["code"] } },
  });

  await source.run(
    "update rates set rate = 3 where code = 'eur'; update rates set code = 'cad' where code = 'usd'",
  );
  await rowsift.caughtUp();

  expect(await destination.rows("rates")).toEqual([
    ["cad", "2"],
    ["eur", "3"],
  ]);
  expect((await destination.journal("rates"))[0]).toEqual(["update", "eur", "3"]);
});

test("a deferrable key may hold duplicates for a moment", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table ranks (place int primary key deferrable, name text);
      alter table ranks replica identity full;
      insert into ranks values (1, 'Ada'), (2, 'Bo')`,
    tables: { ranks: {} },
  });

  await source.run("update ranks set place = place + 1");
  await rowsift.caughtUp();

  expect(await destination.rows("ranks")).toEqual([
    ["2", "Ada"],
    ["3", "Bo"],
  ]);
});

test("a generated column is copied, and can be filtered on", async () => {
  const { source, destination, rowsift } = await streaming({
    given: `create table boxes (id int primary key, side int, area int generated always as (side * side) stored);
      insert into boxes values (1, 2), (2, 3), (3, 4)`,
    tables: { boxes: { where: "area > 5" } },
  });

  await source.run(
    "insert into boxes values (4, 5); update boxes set side = 6 where id = 1; update boxes set side = 1 where id = 2",
  );
  await rowsift.caughtUp();

  expect(await destination.rows("boxes")).toEqual([
    ["1", "6", "36"],
    ["3", "4", "16"],
    ["4", "5", "25"],
  ]);
});

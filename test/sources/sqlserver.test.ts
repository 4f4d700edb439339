import { describe, expect, test } from "vitest";
import type { StreamEvent } from "../../src/model/source.ts";
import { sqlServerSource } from "../support/sources/sqlserver.ts";
import { sourceConformance } from "./conformance.ts";
import { changesIn, Follower } from "./follower.ts";
import { CRATES, create, followed, noticesIn, sqlServerCases } from "./sqlserver/cases.ts";

const kind = sqlServerSource();
const TWO_TABLES = `${CRATES}; create table lids (id int primary key)`;

sourceConformance("SQL Server's stand-in", { database: kind, create });
sqlServerCases(sqlServerSource);

async function untilRows(follower: Follower): Promise<StreamEvent> {
  for (;;) {
    const event = await follower.next();
    if (event.kind === "rows") return event;
  }
}

describe("lost history", () => {
  test("a cleanup asks for a load only when it took changes that had not been read", async () => {
    const { database, follower } = await followed(kind, CRATES);
    await database.run("delete from crates where id = 1");
    await follower.drain();
    await database.server.cleanUp(database.name);
    expect(noticesIn(await follower.drain())).toEqual([]);

    await database.run("delete from crates where id = 2");
    await database.server.cleanUp(database.name);
    expect(noticesIn(await follower.drain())).toEqual(["stale dbo.crates"]);
  });

  test.each([
    ["whose versions have caught up again", true, 3, "another recovery fork"],
    ["that tells no new fork", false, 0, "went back from 1 to 0"],
  ])("a restored database %s is a gap", async (_, newFork, writes, cause) => {
    const { database, follower } = await followed(kind, CRATES);
    const restore = await database.server.backUp(database.name);
    await database.owner.close();
    await database.run("delete from crates where id = 1");
    await follower.drain();
    await database.owner.close();
    await restore({ newFork });
    for (let write = 0; write < writes; write++) await database.run("update crates set depot = depot + 1");
    const gap = { code: "LOG_GAP", cause: expect.stringContaining(cause) };

    await expect(follower.drain()).rejects.toMatchObject(gap);
    await expect(new Follower(database, create).source.attach(follower.attachment)).rejects.toMatchObject(
      gap,
    );
  });
});

describe("a poll", () => {
  test("is one snapshot, though writes go on while it is read", async () => {
    const { database, follower } = await followed(kind, TWO_TABLES);
    await database.transaction(["delete from crates where id = 1", "insert into lids values (1)"]);
    await untilRows(follower);
    await database.run("insert into lids values (2)");

    expect(changesIn([await follower.next()])).toEqual([["insert", "1"]]);
    expect((await follower.next()).kind).toBe("commit");
    expect(changesIn(await follower.drain())).toEqual([["insert", "2"]]);
  });

  test("that meets DDL half way goes on in a new snapshot, and repeats nothing", async () => {
    const { database, follower } = await followed(kind, TWO_TABLES);
    await database.transaction(["delete from crates where id = 1", "insert into lids values (1)"]);
    await untilRows(follower);
    await database.run("alter table lids add secret int; insert into crates values (4, 0, 'later')");
    const events = await follower.drain();

    expect(events.slice(0, 3).map(({ kind }) => kind)).toEqual(["stale", "rows", "commit"]);
    expect(changesIn(events)).toEqual([["insert", "4", "0", "later"]]);
  });

  test("and a read give way to a lock, and the poll goes on once it is gone", async () => {
    const { database, follower, selections } = await followed(kind, TWO_TABLES);
    await database.run("insert into lids values (1)");
    const migration = database.session();
    await migration.run("begin transaction; alter table lids add weight int");
    const before = follower.attachment.position;
    const [read, event] = await Promise.all([
      follower.read(selections[1]).catch((error) => error),
      follower.next(),
    ]);

    expect(read.code).toBe("TABLE_BUSY");
    expect(event).toEqual({ kind: "commit", position: before });
    await migration.run("rollback");
    expect(changesIn(await follower.drain())).toEqual([["insert", "1"]]);
  });

  test("takes from the server no more than its caller does, and a broken connection is retried", async () => {
    const { database, follower, source, selection } = await followed(
      kind,
      "create table books (id int primary key, body nvarchar(max))",
    );
    const doubling = Array.from(
      { length: 10 },
      (_, at) => `insert into books select id + ${2 ** at}, body from books`,
    );
    await database.transaction([`insert into books values (0, '${"x".repeat(30_000)}')`, ...doubling]);
    const first = changesIn([await untilRows(follower)]);

    expect(first.length).toBeLessThan(256);
    for (let other = 0; other < 20; other++) expect(await source.count(selection)).toBe(1024);
    expect(database.server.sending.size).toBe(1);

    database.server.disconnect(database.name);
    await expect(follower.drain()).rejects.toMatchObject({ code: "CONNECTION_LOST", retry: true });
  });
});

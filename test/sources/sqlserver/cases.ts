import { describe, expect, onTestFinished, test } from "vitest";
import { batchOf } from "../../../src/model/batch-builder.ts";
import type { StreamEvent } from "../../../src/model/source.ts";
import type { SqlFilter } from "../../../src/model/table.ts";
import { SqlServerSource } from "../../../src/sources/sqlserver/source.ts";
import { sorted } from "../../support/rows.ts";
import type { SourceKind } from "../../support/source.ts";
import type { SqlServerOptions, SqlServerTestSource } from "../../support/sources/sqlserver.ts";
import { type CreateSource, changesIn, Follower, rowsOf, whole } from "../follower.ts";

export const create: CreateSource = (options) => new SqlServerSource(options);

export const CRATES = `create table crates (id int primary key, depot int, label varchar(20));
  insert into crates values (1, 5, 'one'), (2, 4, 'two'), (3, 5, 'three')`;

export function where(sql: string, ...columns: number[]): SqlFilter {
  return { sql, columns, functions: [], operators: [] };
}

export function noticesIn(events: StreamEvent[]): string[] {
  return events.flatMap((event) =>
    event.kind === "stale" || event.kind === "stop" ? [`${event.kind} ${event.table}`] : [],
  );
}

/** Makes the tables, and follows them all. A filter is for the first by name. */
export async function followed<Source extends SqlServerTestSource>(
  kind: SourceKind<Source>,
  given: string,
  { filter, parameter }: { filter?: SqlFilter; parameter?: [string, string] } = {},
) {
  const database = await kind();
  onTestFinished(() => database.close());
  await database.run(given);
  await database.prepareTables?.();
  const url = new URL(database.url);
  if (parameter) url.searchParams.set(...parameter);
  const follower = new Follower({ ...database, url: url.href }, create);
  const { entries } = await follower.source.inspect(() => true);
  const selections = entries.map(({ table }, at) => ({
    ...whole(table),
    filter: at === 0 ? filter : undefined,
  }));
  await follower.follow(selections);
  expect(noticesIn(await follower.drain())).toEqual([]);
  return { database, follower, source: follower.source, selection: selections[0], selections };
}

/** A type, a literal of it, and the canonical text. */
const VALUES = [
  ["bit", "1", "t"],
  ["tinyint", "255", "255"],
  ["bigint", "-9223372036854775807", "-9223372036854775807"],
  ["decimal(38,10)", "-1234567890123456789012345678.0123456789", "-1234567890123456789012345678.0123456789"],
  ["numeric(4,4)", "0.05", "0.0500"],
  ["money", "922337203685477.5807", "922337203685477.5807"],
  ["smallmoney", "-0.0001", "-0.0001"],
  ["real", "0.1", "0.1"],
  ["float", "'1.2345678901234567e+300'", "1.2345678901234567e+300"],
  ["date", "'0001-01-01'", "0001-01-01"],
  ["time(7)", "'23:59:59.9999999'", "23:59:59.9999999"],
  ["time(0)", "'10:20:00'", "10:20:00"],
  ["datetime", "'1753-01-01 00:00:00.997'", "1753-01-01 00:00:00.997"],
  ["smalldatetime", "'2024-02-29 10:20:00'", "2024-02-29 10:20:00"],
  ["datetime2(7)", "'9999-12-31 23:59:59.1234567'", "9999-12-31 23:59:59.1234567"],
  ["datetime2(3)", "'2024-02-29 10:20:30.000'", "2024-02-29 10:20:30"],
  ["datetimeoffset(7)", "'2024-03-01 01:00:00.1234560 +05:30'", "2024-02-29 19:30:00.123456+00"],
  ["uniqueidentifier", "'6F9619FF-8B86-D011-B42D-00C04FC964FF'", "6f9619ff-8b86-d011-b42d-00c04fc964ff"],
  ["char(4)", "'ab'", "ab  "],
  ["nchar(3)", "N'🦊'", "🦊  "],
  ["varchar(8000)", `'${"x".repeat(7999)}é'`, `${"x".repeat(7999)}é`],
  ["nvarchar(20)", "N'订单 🦊 ''\\N'", "订单 🦊 '\\N"],
  ["varbinary(4)", "0x00FF", "\\x00ff"],
  ["xml", "'<a>1</a>'", "<a>1</a>"],
];

/** What is particular to SQL Server, and can be asked of a real one as well as of the test server. */
export function sqlServerCases(
  kindOf: (options?: SqlServerOptions) => SourceKind<SqlServerTestSource>,
): void {
  const kind = kindOf();

  describe("changes", () => {
    test("of a row that does not match, and of a column that is not wanted, only the key is read", async () => {
      const { database, follower, source, selection } = await followed(kind, CRATES);
      source.watch({ ...selection, columns: [0, 2], filter: where("depot = 5", 1) });
      await database.transaction([
        "update crates set depot = 1 where id = 1",
        "update crates set depot = 5 where id = 2",
        "delete from crates where id = 3",
        "insert into crates values (4, 5, null)",
      ]);

      expect(sorted(changesIn(await follower.drain()))).toEqual([
        ["delete", "3", undefined, undefined],
        ["insert", "4", undefined, null],
        ["leave", "1", undefined, undefined],
        ["update", "2", undefined, "two"],
      ]);
    });

    test("a filter ignores case and trailing spaces as its column does, in reads and in the stream", async () => {
      const filter = where("label = 'ONE' and id < 9", 0, 2);
      const { database, follower, source, selection } = await followed(kind, CRATES, { filter });
      await database.run("insert into crates values (4, 0, 'One ')");
      const values = batchOf(2, [
        ["1", "oNe"],
        ["9", "one"],
        ["1", null],
        ["1", "' or ''='"],
      ]);

      expect(changesIn(await follower.drain())).toEqual([["insert", "4", "0", "One "]]);
      expect((await follower.read(selection)).map(([id]) => id)).toEqual(["1", "4"]);
      expect([...(await source.evaluate(selection.table, filter, values))]).toEqual([1, 0, 0, 0]);
    });

    test("every type keeps its last digit, in reads and in the stream", async () => {
      const columns = VALUES.map(([type], at) => `c${at} ${type}`);
      const given = `create table samples (id int primary key, ${columns})`;
      const { database, follower, selection } = await followed(kind, given);
      await database.run(`insert into samples values (1, ${VALUES.map(([, literal]) => literal)})`);
      await database.run("insert into samples (id) values (2)");
      const expected = [
        ["1", ...VALUES.map(([, , text]) => text)],
        ["2", ...VALUES.map(() => null)],
      ];

      expect(sorted(changesIn(await follower.drain()).map((row) => row.slice(1)))).toEqual(expected);
      expect(await follower.read(selection)).toEqual(expected);
      const typeOf = (name: string) =>
        selection.table.columns.find(({ sourceType }) => sourceType === name)?.type;
      expect(typeOf("datetime2(7)")).toEqual({ kind: "timestamp", precision: 7 });
      expect(typeOf("money")).toEqual({ kind: "decimal", precision: 19, scale: 4 });
    });

    test("names with brackets, quotes and spaces stay names", async () => {
      const table = "[it's [odd]]]";
      const given = `create table ${table} ([the key] int primary key, [a]]; --] int)`;
      const { database, follower, selection } = await followed(kind, given);
      await database.run(`insert into ${table} values (1, 2)`);

      expect(changesIn(await follower.drain())).toEqual([["insert", "1", "2"]]);
      expect(await follower.read(selection)).toEqual([["1", "2"]]);
    });

    test("a filter that fails on a row stops its table without quoting it, and the others go on", async () => {
      const given = `${CRATES}; create table lids (id int primary key)`;
      const filter = where("id < 4 or convert(int, label) = 1", 0, 2);
      const { database, follower } = await followed(kind, given, { filter });
      await database.transaction([
        "delete from crates where id > 1",
        "insert into crates values (4, 0, 'secret')",
        "insert into lids values (7)",
      ]);
      const events = await follower.drain();

      expect(noticesIn(events)).toEqual(["stop dbo.crates"]);
      expect(JSON.stringify(events)).toContain("error 245");
      expect(JSON.stringify(events)).not.toContain("secret");
      expect(changesIn(events)).toContainEqual(["insert", "7"]);
    });

    test("a filter that reads the clock, and a column that would lose its type, are refused", async () => {
      const { database, follower, source } = await followed(kind, "create table bags (id int primary key)");
      await database.run("alter table bags add v sql_variant");
      const selection = whole(await follower.table("bags"));
      const clock = { ...where("id < day(getdate())", 0), functions: [{ name: "day" }, { name: "getdate" }] };

      await expect(source.checkFilter(selection.table, clock)).rejects.toThrow("calls getdate");
      await expect(source.checkFilter(selection.table, where("nope = 1"))).rejects.toThrow("unknown column");
      expect(await follower.read({ ...selection, columns: [0] })).toEqual([]);
      await expect(follower.read(selection)).rejects.toMatchObject({ code: "COLUMN_UNSUPPORTED" });
    });
  });

  describe("keys", () => {
    test("rows are found by a key of any type", async () => {
      const keys = VALUES.filter(([type]) => !/xml|8000|offset|real|small|tiny|\(0\)|\(3\)/.test(type));
      const names = keys.map((_, at) => `k${at}`);
      const { follower, source, selection } = await followed(
        kind,
        `create table keyed (${keys.map(([type], at) => `k${at} ${type}`)}, primary key (${names}));
         insert into keyed values (${keys.map(([, literal]) => literal)})`,
      );
      const rows = await follower.read(selection);

      expect(rowsOf((await source.lookup(selection, batchOf(keys.length, rows))).batches)).toEqual(rows);
    });

    test("a load by a composite text key resumes in another process, and its cursor names no hidden row", async () => {
      const seed = ["a", "B", "c"].flatMap((name) => [`('${name}', 0, 1)`, `('${name}-hidden', 0, 0)`]);
      const doubling = Array.from(
        { length: 10 },
        (_, at) => `insert into herbs select k, n + ${2 ** at}, keep from herbs`,
      );
      const { database, follower, source, selection } = await followed(
        kind,
        `create table herbs (k varchar(20), n int, keep int, primary key (k, n));
         insert into herbs values ${seed}; delete from herbs where k = 'a'; ${doubling.join(";")}; delete from herbs where n > 699`,
        { filter: where("keep = 1", 2) },
      );
      const chunks = await follower.round(selection, { milliseconds: 0 });
      while (chunks.at(-1)?.progress !== 1) {
        const successor = new Follower(database, create);
        chunks.push(
          ...(await successor.round(selection, { cursor: chunks.at(-1)?.cursor, milliseconds: 0 })),
        );
      }
      const rows = rowsOf(chunks.map(({ batch }) => batch));
      const keys = batchOf(2, rows);

      expect(chunks.length).toBeGreaterThan(2);
      expect(rows).toEqual(await database.query("select * from herbs where keep = 1 order by k, n"));
      expect(chunks.map(({ cursor }) => cursor).join()).not.toContain("hidden");
      expect(await follower.read(selection, 0)).toEqual(rows);
      expect(sorted(rowsOf((await source.lookup(selection, keys)).batches))).toEqual(sorted(rows));
    });

    const HERBS =
      "create table herbs (k varchar(20) primary key, n int); insert into herbs values ('mint', 1), ('dill', 1)";

    test("a key that changes only its case asks for a load, and other changes to text keys do not", async () => {
      const { database, follower, source, selection } = await followed(kind, HERBS);
      await database.run("update herbs set n = 2; insert into herbs values ('sage', 1)");
      expect(noticesIn(await follower.drain())).toEqual([]);

      await database.run("update herbs set k = 'MINT' where k = 'mint'");
      expect(noticesIn(await follower.drain())).toEqual(["stale dbo.herbs"]);
      expect(rowsOf((await source.lookup(selection, batchOf(1, [["mint"]]))).batches)).toEqual([]);
    });

    test("under respelled_keys=ignore, a text key that is deleted and inserted again is an update", async () => {
      const { database, follower } = await followed(kind, HERBS, { parameter: ["respelled_keys", "ignore"] });
      await database.transaction([
        "delete from herbs where k = 'mint'",
        "insert into herbs values ('mint', 3)",
      ]);
      expect(changesIn(await follower.drain())).toEqual([["update", "mint", "3"]]);
    });
  });

  describe.each([
    ["before any tracked write", ""],
    ["when caught up", "update crates set depot = 6"],
  ])("what tracking does not record, %s", (_, write) => {
    test.each([
      "truncate table crates",
      "truncate table crates; insert into crates values (1, 0, 'new')",
      "alter table crates disable change_tracking; delete from crates where id = 1; alter table crates enable change_tracking",
      "alter table crates add weight int not null default 7",
      "alter table crates alter column depot bigint",
      "alter table crates drop column label; alter table crates add label varchar(20)",
      "exec sp_rename 'crates.label', 'tag', 'COLUMN'",
    ])("asks for one load of that table alone: %s", async (statements) => {
      const { database, follower, source } = await followed(
        kind,
        `${CRATES}; create table lids (id int primary key)`,
      );
      if (write) await database.run(write);
      expect(noticesIn(await follower.drain())).toEqual([]);

      for (const statement of statements.split(";")) await database.run(statement);
      expect(noticesIn(await follower.drain())).toEqual(["stale dbo.crates"]);
      source.watch(whole(await follower.table("crates")));
      expect(noticesIn(await follower.drain())).toEqual([]);
    });
  });

  test("the statements that the errors give are all that an unprepared database needs", async () => {
    const database = await kindOf({ unprepared: true })();
    onTestFinished(() => database.close());
    const { name } = database;
    await database.run(`${CRATES}; create table notes (line int); grant select on schema::dbo to ${name}`);
    const follower = new Follower(database, create);
    async function obey(remedy = "", statements: string[]) {
      expect(remedy).toBe(`Have its owner run: ${statements.join(" ")}`);
      for (const statement of statements) await database.run(statement);
    }

    await obey(await follower.source.inspect(() => true).catch((error) => error.remedy), [
      `ALTER DATABASE [${name}] SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 3 DAYS, AUTO_CLEANUP = ON);`,
      `ALTER DATABASE [${name}] SET ALLOW_SNAPSHOT_ISOLATION ON;`,
    ]);
    const [crates, notes] = (await follower.source.inspect(() => true)).entries;
    expect(notes.problem?.code).toBe("NO_PRIMARY_KEY");
    await obey(crates.problem?.remedy, [
      "ALTER TABLE [dbo].[crates] ENABLE CHANGE_TRACKING;",
      `GRANT VIEW CHANGE TRACKING ON [dbo].[crates] TO [${name}];`,
    ]);
    await follower.follow([whole(await follower.table("crates"))]);
    await database.run("delete from crates where id = 2");
    expect(changesIn(await follower.drain())).toEqual([["delete", "2", undefined, undefined]]);
  });
}

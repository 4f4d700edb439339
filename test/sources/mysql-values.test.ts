import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Cell } from "../../src/model/batch.ts";
import { batchOf } from "../../src/model/batch-builder.ts";
import { changesIn, rowsOf } from "./follower.ts";
import { LENIENT, randomRows, SEED, samplesFor, wideTable } from "./mysql/samples.ts";
import { BOTH, followed, MYSQL, prepared } from "./mysql/support.ts";

const ROWS = 150;

const byId = (rows: Cell[][]) => rows.toSorted(([a], [b]) => Number(a) - Number(b));

describe.each(BOTH)("$flavor", (server) => {
  const samples = samplesFor(server.flavor);

  test("random values of every type are the server's own, from the log and from reads", async () => {
    // One wide table also tests the log's lists of signs, character sets and labels.
    const { database, follower, source, selection, table } = await followed(server, wideTable(samples));
    for (const row of randomRows(samples, 0, ROWS)) await database.run(`insert into t values ${row}`);
    const streamed = changesIn(await follower.drain()).map(([, ...row]) => row);
    const read = byId(await follower.read(selection));

    for (const [n, { type, oracle = "v" }] of samples.entries()) {
      const ours = streamed.map((row) => row[n + 1]);
      expect
        .soft(
          read.map((row) => row[n + 1]),
          `${type}, read`,
        )
        .toEqual(ours);
      // The server has no shortest spelling of a float, so it must read ours back as the same number.
      const float = /^(float|double)/.exec(type)?.[0];
      const answers = await database.query(
        float
          ? `select v * 1e0 <=> cast(elt(id + 1, ${ours.map((cell) => cell && `'${cell}'`).map(String)}) as ${float}) * 1e0
             from (select id, c${n} v from t) t`
          : `select ${oracle} from (select id, c${n} v from t) t order by id`,
      );
      if (!/^float.+|^double.+|geometry|zerofill|json/.test(type)) {
        // A value that is sent back for judging must be the same value again.
        const sql = `md5(hex(c${n})) < '8'`;
        const sent = batchOf(
          1,
          ours.map((cell) => [cell]),
        );
        const verdicts = await source.evaluate(
          table,
          { sql, columns: [n + 1], functions: [], operators: [] },
          sent,
        );
        const truth = await database.query(`select (${sql}) is true from t order by id`);
        expect.soft([...verdicts].join(""), `${type}, judged`).toBe(truth.join(""));
      }
      expect.soft(float ? ours.map(() => "1") : ours, type).toEqual(answers.flat());
    }
  });

  test("every character of every character set is converted as the server converts it", async () => {
    const { database } = await prepared(server, "do 0");
    const charsets = (await database.query("show character set"))
      .map(([name]) => name)
      .filter((name) => name !== "binary");
    const {
      database: texts,
      follower,
      selection,
    } = await followed(
      server,
      `${LENIENT}; create table t (id int primary key, ${charsets.map((name) => `${name} mediumtext charset ${name}`)}) engine MyISAM`,
    );
    const points = Array.from({ length: 0x10400 }, (_, point) => point).filter(
      (point) => point >> 11 !== 0x1b,
    );
    const everything = Buffer.from(
      `${points.map((point) => String.fromCodePoint(point)).join("")}\u{10ffff}`,
    );
    const everyByte = Buffer.from(points.slice(0, 256));
    await texts.run(`set @all = convert(x'${everything.toString("hex")}' using utf8mb4), @bytes = x'${everyByte.toString("hex")}';
      insert into t values (1, ${charsets.map(() => "@all")}), (2, ${charsets.map((name) => (/^u(tf|cs)/.test(`${name}`) ? "''" : "@bytes"))})`);

    const streamed = changesIn(await follower.drain()).map(([, ...row]) => row);
    const expected = await texts.query("select * from t order by id");
    const differing = (rows: Cell[][]) =>
      charsets.filter((_, n) => expected.some((row, at) => row[n + 1] !== rows[at][n + 1]));
    expect(charsets).toEqual(expect.arrayContaining(["latin1", "gbk", "utf8mb4"]));
    expect(differing(streamed)).toEqual([]);
    expect(differing(byId(await follower.read(selection)))).toEqual([]);
  });

  test("any type that can be a key finds its own row, and bounds a load's ranges", async () => {
    const keys = samples.filter(({ type }) => !/text|blob|json|geometry|compressed/.test(type));
    const { database, follower, source } = await prepared(server, LENIENT);
    for (const [n, { type, values }] of keys.entries()) {
      const rows = fc.sample(values, { seed: SEED, numRuns: 30 }).map((value) => `(${value})`);
      // The second column takes each table past one range.
      await database.run(`create table t${n} (k ${type.replace(" null", "")}, n int, primary key (k, n));
        insert ignore into t${n} values ${rows.flatMap((row) => Array.from({ length: 70 }, (_, twin) => row.replace(/\)$/, `, ${twin})`)))}`);
      const table = await follower.table(`t${n}`);
      const selection = { table, key: [0, 1], columns: [0, 1] };
      const read = await follower.read(selection, 0);
      const some = read.filter(([, twin]) => twin === "7");
      const found = await source.lookup(selection, batchOf(2, some));

      const [[count]] = await database.query(`select count(*) from t${n}`);
      expect
        .soft([read.length, new Set(read.map(String)).size], type)
        .toEqual([Number(count), Number(count)]);
      expect.soft(rowsOf(found.batches).map(String).sort(), type).toEqual(some.map(String).sort());
    }
  });

  test("generated and invisible columns come like any other", async () => {
    const { database, follower, selection } = await followed(
      server,
      `create table t (id int primary key, n int, twice int as (n * 2) virtual, next int as (n + 1) stored,
        secret int default 7 invisible, note text, ${server === MYSQL ? "index ((n + id))" : "unique (note)"})`,
    );
    await database.run("insert into t (id, n, note) values (1, 5, 'a'); update t set n = 6");
    const last = ["1", "6", "12", "7", "7", "a"];

    expect(changesIn(await follower.drain())).toEqual([
      ["insert", "1", "5", "10", "6", "7", "a"],
      ["update", ...last],
    ]);
    expect(await follower.read(selection)).toEqual([last]);
  });

  test("a value larger than one packet arrives whole", async () => {
    const { database, follower, selection } = await followed(
      server,
      "create table t (id int primary key, a longtext, b longtext)",
    );
    await database.run("insert into t values (1, repeat('a', 9000000), repeat('b', 9000000))");
    const isWhole = ([, a, b]: Cell[]) => a === "a".repeat(9e6) && b === "b".repeat(9e6);

    expect(changesIn(await follower.drain()).map(([, ...row]) => isWhole(row))).toEqual([true]);
    expect((await follower.read(selection)).map(isWhole)).toEqual([true]);
  });
});

import { expect, onTestFinished, test } from "vitest";
import { createDestination } from "../../src/destinations/snowflake/destination.ts";
import { batchOf } from "../../src/model/batch-builder.ts";
import type { Destination, ShapedState } from "../../src/model/destination.ts";
import type { Position } from "../../src/model/source.ts";
import { snowflakeDatabase, snowflakeEmulator } from "../support/destinations/snowflake.ts";

const checkpoint = (sequence: number, position = `at ${sequence}`) => ({
  pipelineId: "test",
  position: position as Position,
  sequence,
  mergeable: sequence,
});

function tableState(name: string): ShapedState {
  const id = `S.${name}`;
  const columns = [{ id: "1", name: "ID", type: { kind: "integer", bits: 32 } as const }];
  const options = { metadata: {}, ifExists: "fail", droppedColumns: "keep", archive: false } as const;
  const target = { id, schema: "S", name, columns, key: [0], ...options };
  return { id, phase: "streaming", addedAt: 1, generation: 1, target };
}

/** Appends one row, whose key is its number in the journal. */
function append(destination: Destination, sequence: number, table = "S.A") {
  const writes = [{ kind: "changes" as const, table, sequence, batch: batchOf(1, [[String(sequence)]]) }];
  return destination.append({ writes, checkpoint: checkpoint(sequence), tables: [] });
}

async function pipeline(...tables: string[]) {
  const database = await snowflakeDatabase();
  onTestFinished(() => database.close());
  const open = () => {
    const log = { debug() {}, info() {}, warn() {}, error() {} };
    const endpoint = { url: database.endpoint, directory: "." };
    const destination = createDestination({
      endpoint,
      pipeline: "p",
      signal: new AbortController().signal,
      log,
    });
    onTestFinished(() => destination.close());
    return destination;
  };
  const first = open();
  await first.claim(checkpoint(0));
  for (const state of tables.map(tableState)) {
    await first.reshape([{ kind: "load", state: { ...state, phase: "loading" }, forget: [] }]);
    await first.reshape([{ kind: "publish", state }]);
  }
  const column = async (sql: string) => (await database.select(sql)).rows.map(([value]) => value);
  return { database, first, open, column };
}

test("a writer that was replaced cannot acknowledge, and what it staged too late never lands", async () => {
  const { first, open, column } = await pipeline("A");
  await append(first, 1);
  await open().claim(checkpoint(0));

  await expect(append(first, 2)).rejects.toMatchObject({ code: "FENCED" });

  const third = open();
  expect((await third.claim(checkpoint(0))).checkpoint.sequence).toBe(1);
  await third.merge();
  expect(await column("select id from s.a")).toEqual(["1"]);
  expect((await column("list '@_rowsift.files'")).join()).not.toMatch(/rows-|append-/);
});

test("appends that only move the position leave one file, from which a start goes on", async () => {
  const { first, open, column } = await pipeline("A");
  await append(first, 1);
  for (const position of ["x", "y", "z"]) {
    await first.append({ writes: [], checkpoint: checkpoint(1, position), tables: [] });
  }

  expect((await column("list '@_rowsift.files'")).join().match(/append-/g)).toHaveLength(2);
  expect((await open().readState())?.checkpoint.position).toBe("z");
  expect((await open().claim(checkpoint(0))).checkpoint.position).toBe("z");
  expect(await column("select id from s.a_journal_1_1")).toEqual(["1"]);
});

test("a staged file that has gone stops its table, and the other table's rows are rolled back", async () => {
  const { database, first, column } = await pipeline("A", "B");
  await append(first, 1, "S.A");
  await append(first, 2, "S.B");
  const lost = (await column("list '@_rowsift.files'")).findLast((name) => name?.endsWith(".parquet"));
  await database.run(`remove '@_rowsift.${lost}'`);

  await expect(first.merge()).rejects.toMatchObject({ scope: { table: "S.B" } });

  expect(await (await snowflakeEmulator()).statements(database.database)).toContain("rollback");
  expect(await column("select id from s.a_journal_1_1")).toEqual([]);
  const failed = { ...tableState("B"), phase: "failed" as const, stoppedAt: 0 };
  await first.append({ writes: [], checkpoint: checkpoint(2), tables: [failed] });
  await first.merge();
  expect(await column("select id from s.a_journal_1_1")).toEqual(["1"]);
});

test.each([
  "delete from s.a",
  "select 1; delete from s.a",
  "select 1 ->> delete from s.a",
  "with p as procedure () returns int language sql as 'begin return 1; end' call p()",
])("query refuses: %s", async (sql) => {
  const { first } = await pipeline();
  await expect(first.query?.(sql)).rejects.toMatchObject({ code: "QUERY_NOT_READ_ONLY" });
});

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { readCsv } from "../../src/destinations/duckdb/csv-reader.ts";
import { writeParquet } from "../../src/destinations/duckdb/parquet-writer.ts";
import { canonical } from "../../src/destinations/duckdb/types.ts";
import type { Cell } from "../../src/model/batch.ts";
import { batchOf } from "../../src/model/batch-builder.ts";
import type { LogicalType } from "../../src/model/types.ts";
import { rowsOf, SEEDED, text } from "./support.ts";

const folder = mkdtempSync(join(tmpdir(), "rowsift-files-"));
const [parquet, csv] = ["rows.parquet", "rows.csv"].map((name) => join(folder, name));
const instance = await DuckDBInstance.create(":memory:", {
  autoinstall_known_extensions: "false",
  threads: "1",
});
const duckdb = await instance.connect();
afterAll(() => {
  duckdb.closeSync();
  instance.closeSync();
  rmSync(folder, { recursive: true });
});

const digits = (min: bigint, max: bigint) => fc.bigInt({ min, max }).map(String);
const day = fc
  .tuple(fc.integer({ min: 1, max: 4700 }), fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 28 }))
  .map((parts) => parts.map((part, place) => String(part).padStart(place ? 2 : 4, "0")).join("-"));
const clock = fc
  .tuple(fc.nat(86_399), fc.nat(999_999))
  .map(
    ([second, part]) =>
      new Date(second * 1000).toISOString().slice(11, 19) +
      `.${String(part).padStart(6, "0")}`.replace(/\.?0*$/, ""),
  );
const dated = (value: fc.Arbitrary<string>) =>
  fc.oneof(
    value,
    value.map((each) => `${each} BC`),
    fc.constantFrom("infinity", "-infinity"),
  );
const moment = (zone: string) => dated(fc.tuple(day, clock).map((parts) => parts.join(" ") + zone));
const decimal = fc
  .tuple(fc.constantFrom("", "-"), digits(1n, 10n ** 18n - 1n))
  .map(([sign, all]) => sign + all.padStart(5, "0").replace(/\d{4}$/, ".$&"));

const COLUMNS: [LogicalType, fc.Arbitrary<string>][] = [
  [{ kind: "text" }, text],
  [{ kind: "boolean" }, fc.constantFrom("t", "f")],
  [{ kind: "integer", bits: 32 }, digits(-(2n ** 31n), 2n ** 31n - 1n)],
  [{ kind: "integer", bits: 64 }, digits(-(2n ** 63n), 2n ** 63n - 1n)],
  [{ kind: "integer", bits: 64, unsigned: true }, digits(0n, 2n ** 64n - 1n)],
  [{ kind: "decimal", precision: 18, scale: 4 }, decimal],
  [
    { kind: "date" },
    fc.oneof(dated(day), fc.constantFrom("2000-02-29", "1900-02-28", "0001-02-29 BC", "12345-12-31")),
  ],
  [{ kind: "timestamp" }, moment("")],
  [{ kind: "timestamptz" }, moment("+00")],
  [{ kind: "uuid" }, fc.uuid()],
];

/** Writes our Parquet, has DuckDB turn it into CSV, and reads that. */
async function roundTrip(types: LogicalType[], batches: Cell[][][]): Promise<Cell[][]> {
  const columns = types.map((type, place) => ({ id: String(place), name: String(place), type }));
  const parts: Buffer[] = [];
  const rows = batches.map((each) => ({ batch: batchOf(types.length, each) }));
  writeParquet(columns, rows, (written) => parts.push(Buffer.concat(written)));
  writeFileSync(parquet, Buffer.concat(parts));
  const values = types.map((type, place) => canonical(`field${place}`, type));
  await duckdb.run(`copy (select ${values} from read_parquet('${parquet}')) to '${csv}' (header false)`);
  const found: Cell[][] = [];
  for await (const batch of readCsv(csv, types.length)) found.push(...rowsOf(batch));
  return found;
}

test("values of every type that we encode come back from DuckDB as they were", async () => {
  const row = fc.tuple(...COLUMNS.map(([, value]) => fc.option(value)));
  const batches = fc.array(fc.array(row, { minLength: 1, maxLength: 20 }), { minLength: 1, maxLength: 3 });
  const types = COLUMNS.map(([type]) => type);
  const property = fc.asyncProperty(batches, async (each) => {
    expect(await roundTrip(types, each)).toEqual(each.flat());
  });
  await fc.assert(property, { ...SEEDED, numRuns: 60 });
});

test("quotes and line ends survive where a value spans two reads, and NULL alone makes a row", async () => {
  const rows = fc
    .sample(text, { seed: 1, numRuns: 40 })
    .flatMap((each) => [[`${each}"\n`.repeat(30_000)], [null], [""]]);
  const found = await roundTrip([{ kind: "text" }], [rows]);
  expect(found.length).toBe(rows.length);
  expect(found.findIndex(([cell], place) => cell !== rows[place][0])).toBe(-1);
});

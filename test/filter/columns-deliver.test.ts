import { createHmac } from "node:crypto";
import { describe, expect, test } from "vitest";
import { Op } from "../../src/model/batch.ts";
import { batchOf } from "../../src/model/batch-builder.ts";
import type { LogicalType } from "../../src/model/types.ts";
import { configWith, context, failure, planOf, rowsOf, table } from "../config/support.ts";

const hmac = (text: string) => createHmac("sha256", "secret").update(text).digest("hex");

test("with nothing to change, no byte is copied", () => {
  const rows = batchOf(3, [["1", "a", "b"]]);
  const source = table("public.t", "id a b");
  expect(planOf("tables: [t]", source).deliver(rows).batch).toBe(rows);
  const { batch } = planOf("tables: { t: { columns: { exclude: [a] } } }", source).deliver(rows);
  expect(batch.bytes).toBe(rows.bytes);
  expect(rowsOf(batch)).toEqual([["1", "b"]]);
});

describe("masks", () => {
  const masked = (key = "secret") =>
    planOf(
      `mask_key: ${key}\ntables: { t: { mask: { id: hash, a: hash, b: redact, c: nullify } } }`,
      table("public.t", "id a b c"),
    );

  test("values are masked, NULL stays NULL, and unknown stays unknown unless it is nullified", () => {
    const rows = batchOf(4, [["1", "zoë", "private", "private"], ["2", null, null, null], ["3"]], Op.Update);
    rows.times[1] = 77;
    const { batch } = masked().deliver(rows);
    expect(rowsOf(batch)).toEqual([
      [hmac("1"), hmac("zoë"), "***", null],
      [hmac("2"), null, null, null],
      [hmac("3"), undefined, undefined, null],
    ]);
    expect([batch.ops[1], batch.times[1]]).toEqual([Op.Update, 77]);
    expect(batch.bytes.includes("private")).toBe(false);
    expect(rowsOf(masked().deliverKeys(rows))).toEqual([[hmac("1")], [hmac("2")], [hmac("3")]]);
  });

  test.each([Op.Delete, Op.Leave])("a row that goes away keeps only its key (op %i)", (op) => {
    expect(rowsOf(masked().deliver(batchOf(4, [["1"]], op)).batch)).toEqual([
      [hmac("1"), undefined, undefined, undefined],
    ]);
  });

  test("the stored digest changes with the key and does not hold it", () => {
    const [one, other] = [masked().applied, masked("another").applied];
    expect(one.masks[2]).not.toBe(other.masks[2]);
    expect(one.masks[3]).toBe(other.masks[3]);
    expect(JSON.stringify(one)).not.toContain("secret");
  });
});

describe("a value that the destination cannot hold", () => {
  const short = context({
    store: (type) => ({ type, name: "CHAR(2)", holds: (_, start, end) => end - start <= 2 }),
  });
  const plan = (option: string) =>
    configWith(`tables: { t: { ${option} } }`).rules.plan(table("public.t", "id a"), short);

  test("stops the table, and is not quoted", () => {
    const error = failure(() => plan("").deliver(batchOf(2, [["1", "private"]])));
    expect(error).toMatchObject({ code: "UNREPRESENTABLE", scope: { table: "public.t" } });
    expect(error.message).not.toContain("private");
  });

  test("or becomes NULL and is counted, leaving the input as it was", () => {
    const rows = batchOf(2, [
      ["1", "long"],
      ["2", "ok"],
    ]);
    const { batch, nulled } = plan("unrepresentable: null").deliver(rows);
    expect([rowsOf(batch), nulled]).toEqual([
      [
        ["1", null],
        ["2", "ok"],
      ],
      1,
    ]);
    expect(rowsOf(rows)[0]).toEqual(["1", "long"]);
  });

  test("always stops it in a key, though deliverKeys never throws", () => {
    const rows = batchOf(2, [["long", "a"]]);
    expect(failure(() => plan("unrepresentable: null").deliver(rows)).code).toBe("UNREPRESENTABLE");
    expect(rowsOf(plan("").deliverKeys(rows))).toEqual([[null]]);
  });

  test.each(["", "types: { a: int }"])("is not looked for in a truncate, with { %s }", (option) => {
    expect(plan(option).deliver(batchOf(2, [["long", "long"]], Op.Truncate)).batch.ops[0]).toBe(Op.Truncate);
  });
});

const text: LogicalType = { kind: "text" };
const decimal: LogicalType = { kind: "decimal" };
const double: LogicalType = { kind: "float", bits: 64 };

test.each<[LogicalType, string, string, string?]>([
  [text, "{}", "[]"],
  [
    text,
    String.raw`{a,NULL,"NULL","","x,\"y\\}",12,é}`,
    String.raw`["a",null,"NULL","","x,\"y\\}","12","é"]`,
  ],
  [
    decimal,
    "{{9007199254740993.10,NaN},{-Infinity,NULL}}",
    '[[9007199254740993.10,"NaN"],["-Infinity",null]]',
  ],
  [double, "[-1:0][2:2]={{1e+20},{-0}}", '{"lower":[-1,2],"values":[[1e+20],[-0]]}'],
  [{ kind: "boolean" }, "{t,f}", "[true,false]"],
  [{ kind: "json" }, '{"null",NULL}', '["null",null]'],
  [{ kind: "other", name: "box" }, "{(1,1),(0,0);(2,2),(0,0)}", '["(1,1),(0,0)","(2,2),(0,0)"]', ";"],
])("an array of %j, %s, becomes the JSON %s", (element, array, json, delimiter) => {
  const jsonOnly = context({
    store: (type) => ({ type: type.kind === "array" ? { kind: "json" } : type, name: "" }),
  });
  const source = table("public.t", "id a", { types: { a: { kind: "array", element, delimiter } } });
  const plan = configWith("tables: [t]").rules.plan(source, jsonOnly);
  expect(rowsOf(plan.deliver(batchOf(2, [["1", array]])).batch)).toEqual([["1", json]]);
});

test.each<[LogicalType, string, Record<string, string | null>]>([
  [
    decimal,
    "decimal(6,2)",
    { "1.5": "1.50", "-0.050": "-0.05", "9999": "9999.00", "10000": null, "1.005": null, Infinity: null },
  ],
  [double, "numeric", { "1e+20": "100000000000000000000", "1.5e-07": "0.00000015", "-0": "0", NaN: "NaN" }],
  [
    decimal,
    "bigint",
    { "9223372036854775807.00": "9223372036854775807", "9223372036854775808": null, "0.5": null, NaN: null },
  ],
  [text, "smallint", { "+007": "7", "": null, ".": null, "1x": null, "1e99999": null }],
  [
    decimal,
    "double",
    { "0.10": "0.1", "1000000000000000": "1e+15", "0.00001": "1e-05", "9007199254740993": null },
  ],
  [double, "real", { "0.1": "0.1", "16777216": "1.6777216e+07", "16777217": null, "1e+39": null }],
  [{ kind: "integer", bits: 8 }, "boolean", { "0": "f", "1": "t", "2": null }],
  [{ kind: "boolean" }, "int", { t: "1", f: "0" }],
  [text, "varchar(2)", { "😀😀": "😀😀", abc: null }],
  [
    { kind: "timestamp" },
    "date",
    { "0212-06-09 00:00:00 BC": "0212-06-09 BC", "2024-02-29 00:00:00.1": null },
  ],
  [
    { kind: "timestamp" },
    "timestamptz(3)",
    { "2024-02-29 01:02:03.12": "2024-02-29 01:02:03.12+00", "2024-02-29 01:02:03.1234": null },
  ],
  [
    text,
    "timestamp",
    { "2024-02-29": "2024-02-29 00:00:00", "2023-02-29": null, "2024-01-01 00:00:00+02": null },
  ],
  [text, "time", { "24:00:00": "24:00:00", "01:02:03.500": "01:02:03.5", "25:00:00": null }],
  [text, "uuid", { A0EEBC999C0B4EF8BB6D6BB9BD380A11: "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", a0: null }],
  [text, "json", { '{"n": 9007199254740993}': '{"n": 9007199254740993}', "{": null }],
])("%j becomes %s exactly or not at all", (from, to, values) => {
  const source = table("public.t", "id a", { types: { a: from } });
  const plan = planOf(`tables: { t: { types: { a: "${to}" }, unrepresentable: "null" } }`, source);
  const { batch, nulled } = plan.deliver(
    batchOf(
      2,
      Object.keys(values).map((value) => ["1", value]),
    ),
  );
  expect(rowsOf(batch).map(([, value]) => value)).toEqual(Object.values(values));
  expect(nulled).toBe(Object.values(values).filter((value) => value === null).length);
});

test("a key may take a wider type, and no column one that makes no sense", () => {
  const source = table("public.t", "id a", {
    types: { id: { kind: "integer", bits: 32 }, a: { kind: "date" } },
  });
  const plan = (types: string) => planOf(`tables: { t: { types: { ${types} } } }`, source);
  expect(rowsOf(plan('id: "decimal(12,2)"').deliverKeys(batchOf(2, [["7"]])))).toEqual([["7.00"]]);
  expect(failure(() => plan("id: smallint")).code).toBe("TYPE_NOT_CONVERTIBLE");
  expect(failure(() => plan("a: uuid")).code).toBe("TYPE_NOT_CONVERTIBLE");
});

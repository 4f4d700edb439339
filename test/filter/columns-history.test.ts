import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { columnsToForget } from "../../src/engine/plan-change.ts";
import type { TablePlan } from "../../src/filter/plan.ts";
import { RowsiftError } from "../../src/model/errors.ts";
import { columnNames, configWith, context, failure, planOf, table } from "../config/support.ts";

/** Plans each [options, columns] after the one before. Gives the last one's columns, or the error's code. */
function story(steps: [string, string][], stableColumnIds = true): string {
  let plan: TablePlan | undefined;
  try {
    for (const [options, columns] of steps) {
      const source = table("public.t", columns, { stableColumnIds });
      plan = planOf(`mask_key: k\ntables: { t: { ${options} } }`, source, plan);
    }
  } catch (error) {
    if (plan && error instanceof RowsiftError && error.scope?.table === "public.t") return error.code;
    throw error;
  }
  return plan ? columnNames(plan) : "";
}

const unchanged = (options: string, ...definitions: string[]) =>
  definitions.map((columns): [string, string] => [options, columns]);
const excludeSsn = "columns: { exclude: [ssn] }";
const excludePattern = "columns: { exclude_pattern: 'ss.' }";

test.each([
  ["", "id ssn a", "id ssn a"],
  [excludeSsn, "id ssn a", "id a"],
  ["mask: { ssn: hash }", "id ssn a", "id ssn"],
  ["mask: { ssn: hash }, new_columns: add", "id ssn a", "id ssn a"],
  ["columns: { include_pattern: '.*' }", "id ssn a", "id ssn"],
  ["new_columns: stop", "id ssn a", "NEW_COLUMN"],
  ["new_columns: stop, columns: { exclude_pattern: a }", "id ssn a", "id ssn"],
  [excludeSsn, "id ssn_old ssn", "RULE_COLUMN_RENAMED"],
  ["mask: { ssn: hash }", "id ssn_old ssn", "RULE_COLUMN_RENAMED"],
  [excludeSsn, "id", "RULE_COLUMN_MISSING"],
  [excludeSsn, "id ssn#3", "id"],
  [excludePattern, "id tax", "HELD_COLUMN_RENAMED"],
  [excludePattern, "id ssx", "id"],
  ["where: ssn = 'x'", "id", "FILTER_COLUMN_DROPPED"],
  ["where: ssn = 'x'", "id old ssn", "FILTER_COLUMN_DROPPED"],
])("under { %s }, (id ssn) that becomes (%s) gives %s", (options, columns, expected) => {
  expect(story(unchanged(options, "id ssn", columns, columns))).toBe(expected);
});

describe("when the rules are edited", () => {
  test("an unrelated edit does not let a renamed column out", () => {
    const edited = "columns: { exclude: [ssn, a] }";
    expect(
      story([
        [excludeSsn, "id ssn a"],
        [edited, "id ssn_old a ssn"],
      ]),
    ).toBe("HELD_COLUMN_RENAMED");
  });

  test.each([
    ["columns: { exclude: [ssn, ssn_old] }", "id"],
    ["columns: { exclude: [ssn], include: [ssn_old], include_pattern: '.*' }", "id ssn_old"],
    ["columns: { exclude: [ssn] }, mask: { ssn_old: hash }", "id ssn_old"],
    ["", "id ssn_old ssn"],
  ])("{ %s } settles what becomes of it", (options, expected) => {
    expect(
      story([
        [excludeSsn, "id ssn"],
        [options, "id ssn_old ssn"],
      ]),
    ).toBe(expected);
  });

  test("an ignored column stays out until it is asked for", () => {
    const ignored = unchanged("mask: { ssn: hash }", "id ssn", "id ssn a b");
    expect(story([...ignored, ["mask: { ssn: redact }", "id ssn a b"]])).toBe("id ssn");
    expect(story([...ignored, ["mask: { ssn: hash, a: redact }", "id ssn a b"]])).toBe("id ssn a");
    expect(story([...ignored, ["mask: { ssn: hash }, new_columns: add", "id ssn a b"]])).toBe("id ssn a b");
  });

  test.each([
    [excludeSsn, "id"],
    ["", "id ssn"],
    [`${excludeSsn}, new_columns: add`, "id backup"],
    ["columns: { include: [backup] }", "id backup"],
  ])("with a column ignored by default, replacing the mask by { %s } gives %s", (options, expected) => {
    const ignored = unchanged("mask: { ssn: hash }", "id ssn", "id ssn backup");
    const steps = [...ignored, ...unchanged(options, "id ssn backup", "id ssn backup")];
    expect([story(steps), story(steps, false)]).toEqual([expected, expected]);
  });

  test("a column that is misspelt in a new filter is not called dropped", () => {
    expect(
      story([
        ["where: a = 'x'", "id a"],
        ["where: b = 'x'", "id"],
      ]),
    ).not.toBe("FILTER_COLUMN_DROPPED");
  });
});

test.each([
  ["", "id ssn a b", "id ssn a b"],
  [excludeSsn, "id ssn_old a ssn", "HELD_COLUMN_RENAMED"],
  [excludeSsn, "id a ssn", "HELD_COLUMN_RENAMED"],
  [excludePattern, "id tax a", "HELD_COLUMN_RENAMED"],
  ["mask: { ssn: hash }", "id ssn_old ssn a", "id ssn a"],
  ["mask: { ssn: hash }", "id ssn_old a ssn", "HELD_COLUMN_RENAMED"],
  ["mask: { ssn: hash }, new_columns: add", "id ssn_old a ssn", "HELD_COLUMN_RENAMED"],
  [`${excludeSsn}, new_columns: ignore`, "id ssn a b", "id a"],
])(
  "without column ids, under { %s }, (id ssn a) that becomes (%s) gives %s",
  (options, columns, expected) => {
    expect(story(unchanged(options, "id ssn a", columns, columns), false)).toBe(expected);
  },
);

test("a table that is made anew is not judged by the old one's column numbers", () => {
  const yaml = "tables: { t: { columns: { exclude: [ssn] } } }";
  const before = planOf(yaml, table("public.t", "id ssn a", { origin: "1" }));
  expect(columnNames(planOf(yaml, table("public.t", "id ssn#7 a#2", { origin: "2" }), before))).toBe("id a");
});

test("old values are forgotten by name where a table that is made anew uses the old numbers", () => {
  const old = table("public.t", "id ssn a", { origin: "1" });
  const before = planOf("tables: { t: {} }", old);
  const remade = table("public.t", "id a ssn", { origin: "2" });
  const after = planOf(`tables: { t: { ${excludeSsn} } }`, remade, before);
  const state = { id: old.id, phase: "streaming", addedAt: 0, generation: 1 } as const;
  expect(columnsToForget({ ...state, table: old, rules: before.applied }, after)).toEqual([
    old.columns[1].id,
  ]);
});

test("a filter's column that is dropped and added again counts as a new filter, once", () => {
  const yaml = "tables: { t: { where: a = 'x' } }";
  const first = planOf(yaml, table("public.t", "id a"));
  const second = planOf(yaml, table("public.t", "id a#3"), first);
  expect(second.applied.filter).not.toBe(first.applied.filter);
  expect(planOf(yaml, table("public.t", "id a#3"), second).applied).toEqual(second.applied);
});

test("a column that a pattern excluded does not get out by joining the key", () => {
  const yaml = `tables: { t: { ${excludePattern} } }`;
  const before = planOf(yaml, table("public.t", "id ssn"));
  const rekeyed = table("public.t", "id ssn", { key: ["ssn"] });
  expect(failure(() => planOf(yaml, rekeyed, before)).code).toBe("HELD_COLUMN_IN_KEY");
});

test("no run of adds, drops and renames delivers in the clear a column that was once held back", () => {
  const configs = [
    "defaults: { columns: { exclude: [a] } }",
    "defaults: { columns: { exclude_pattern: '[ab]' }, mask: { c: redact }, new_columns: add }",
    "defaults: { columns: { include: [c], include_pattern: '[de]' } }",
    "defaults: { mask: { a: nullify } }",
  ].map((yaml) => configWith(`tables: [t]\n${yaml}`).rules);
  const name = fc.constantFrom(..."abcdef");
  const alterations = fc.array(fc.array(fc.tuple(name, name), { minLength: 1, maxLength: 3 }), {
    maxLength: 6,
  });
  const property = fc.property(fc.constantFrom(...configs), alterations, (rules, rounds) => {
    const ids = new Map([
      ["a", 2],
      ["b", 3],
      ["c", 4],
    ]);
    let lastId = 4;
    const held = new Set<string>();
    let earlier: TablePlan | undefined;
    for (const round of [[], ...rounds]) {
      for (const [from, to] of round) {
        const id = ids.get(from) ?? ++lastId;
        if (!ids.delete(from) || from !== to) ids.set(to, id);
      }
      const source = table("public.t", ["id", ...[...ids].map((pair) => pair.join("#"))].join(" "));
      try {
        earlier = rules.plan(source, context(), earlier?.applied);
      } catch (error) {
        expect(error).toBeInstanceOf(RowsiftError);
        continue;
      }
      for (const { id } of source.columns) {
        if (earlier.applied.masks[id] === "") expect(held).not.toContain(id);
        else held.add(id);
      }
    }
  });
  fc.assert(property, { seed: 3, numRuns: 1500 });
});

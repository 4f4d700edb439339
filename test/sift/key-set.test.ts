import fc from "fast-check";
import { expect, test } from "vitest";
import { batchOf } from "../../src/model/batch-builder.ts";
import type { Target } from "../../src/model/table.ts";
import { RowHasher } from "../../src/sift/hash.ts";
import { KeySet } from "../../src/sift/key-set.ts";

const columns = ["a", "b"].map((name) => ({ id: name, name, type: { kind: "text" } }));
const hasher = RowHasher.ofKeys({ columns, key: [0, 1] } as Target);

test("it answers as a plain set does, even where hashes crowd one place and wrap round the end", () => {
  const hash = fc.tuple(
    fc.constantFrom(0, 1, -1, -2, 2 ** 31 - 1),
    fc.constantFrom(0, 64),
    fc.integer({ min: 1, max: 6 }),
  );
  const calls = fc.array(fc.tuple(fc.constantFrom("add", "add", "delete", "has"), hash), {
    maxLength: 400,
    size: "max",
  });
  const property = fc.property(calls, (all) => {
    const [keys, model] = [new KeySet(), new Map<string, Int32Array>()];
    const wrong = all.filter(([call, words]) => {
      const had = model.has(String(words));
      if (call === "add") model.set(String(words), Int32Array.from(words));
      if (call === "delete") model.delete(String(words));
      return keys[call](Int32Array.from(words)) !== (call === "add" ? !had : had) || keys.size !== model.size;
    });
    expect(wrong).toEqual([]);
    expect([...model.values()].every((words) => keys.delete(words))).toBe(true);
    expect(keys.size).toBe(0);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("past a few thousand keys each costs at most 32 bytes, as the set grows and as it shrinks", () => {
  const count = 200_000;
  const batch = batchOf(
    2,
    Array.from({ length: count }, (_, row) => [String(row), "eu"]),
  );
  const keys = new KeySet();
  let [most, changed] = [0, 0];
  for (const call of ["add", "delete"] as const) {
    for (let row = 0; row < count; row++) {
      if (keys[call](hasher.hash(batch, row))) changed++;
      if (row % 50 === 0 && keys.size >= 2000) most = Math.max(most, keys.bytes / keys.size);
    }
  }
  expect(changed).toBe(2 * count);
  expect(most).toBeGreaterThan(12);
  expect(most).toBeLessThanOrEqual(32);
});

test("keys that differ only in where a column ends, in NULL or in a zero byte stay apart", () => {
  const cells = [
    null,
    "",
    "\0",
    "\0\0",
    "a",
    "a\0",
    "\0a",
    "aa",
    "aaaa",
    "aaaa\0",
    "a".repeat(1023),
    "a".repeat(1024),
  ];
  const batch = batchOf(
    2,
    cells.flatMap((first) => cells.map((second) => [first, second])),
  );
  const keys = new KeySet();
  for (let row = 0; row < batch.rows; row++) keys.add(hasher.hash(batch, row));
  expect(keys.size).toBe(cells.length ** 2);
});

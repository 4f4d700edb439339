import fc from "fast-check";
import { expect, test } from "vitest";
import { type Cell, Op } from "../../src/model/batch.ts";
import { PgoutputDecoder } from "../../src/sources/postgres/pgoutput.ts";
import { frame, int, join, rowsOf, SEEDED, text, withinBounds } from "./support.ts";

const OID = 7;
const row = fc.array(fc.oneof(text, fc.constantFrom(null, undefined)), { minLength: 3, maxLength: 3 });
const change = fc.record({ kind: fc.constantFrom("insert", "update", "move", "delete"), old: row, now: row });
const transactions = fc.array(fc.array(change, { minLength: 1, maxLength: 4 }), {
  minLength: 1,
  maxLength: 4,
});
type Transactions = typeof transactions extends fc.Arbitrary<infer T> ? T : never;

function tuple(cells: Cell[]): Buffer {
  const encoded = (cell: Cell) =>
    cell === null ? "n" : cell === undefined ? "u" : join("t", int(4, Buffer.byteLength(cell)), cell);
  return join(int(2, cells.length), ...cells.map(encoded));
}

/** The messages, and what they say: rows, with each transaction's position after its last. */
function encode(all: Transactions) {
  const columns = ["a", "b", "c"].map((name) => join(`\0${name}\0`, int(4, 25), int(4, -1)));
  const messages = [join("R", int(4, OID), "public\0t\0d", int(2, 3), ...columns)];
  const rows: [Op, Cell[]][] = [];
  const rowsBefore = new Map<number, number>();
  for (const [place, changes] of all.entries()) {
    messages.push(join("B", Buffer.alloc(16), int(4, place + 1)));
    for (const { kind, old, now } of changes) {
      const head = join(kind === "move" ? "U" : kind[0].toUpperCase(), int(4, OID));
      const hasOld = kind === "move" || kind === "delete";
      messages.push(
        join(head, ...(hasOld ? ["K", tuple(old)] : []), ...(kind === "delete" ? [] : ["N", tuple(now)])),
      );
      if (hasOld) rows.push([kind === "move" ? Op.Before : Op.Delete, old]);
      if (kind !== "delete") rows.push([kind === "insert" ? Op.Insert : Op.Update, now]);
    }
    messages.push(join("C", Buffer.alloc(13), int(4, place + 1), Buffer.alloc(8)));
    rowsBefore.set(place + 1, rows.length);
  }
  return { messages, rows, rowsBefore };
}

const framed = (messages: Buffer[]) =>
  join(...messages.map((each) => frame(join("w", Buffer.alloc(24), each))));
const decode = (bytes: Buffer) => new PgoutputDecoder(() => true).decode(bytes);
const MALFORMED = expect.objectContaining({ code: "STREAM_MALFORMED" });

test("however the messages arrive, every row comes once, and a commit only between transactions", () => {
  const property = fc.property(transactions, fc.integer({ min: 1, max: 9 }), (all, size) => {
    const { messages, rows, rowsBefore } = encode(all);
    const decoder = new PgoutputDecoder(() => true);
    const found: unknown[] = [];
    let position = 0;
    while (messages.length > 0) {
      for (const step of decoder.decode(framed(messages.splice(0, size))).steps) {
        if (step.kind === "rows") {
          found.push(...rowsOf(step.batch).map((cells, place) => [step.batch.ops[place], cells]));
        } else {
          position = Number(step.lsn);
          expect(found.length).toBe(rowsBefore.get(position));
        }
      }
    }
    expect(found).toEqual(rows);
    expect(position).toBe(all.length);
  });
  fc.assert(property, SEEDED);
});

test("a message or a frame that is cut short is refused", () => {
  const property = fc.property(transactions, fc.nat(), fc.nat(), (all, which, where) => {
    const { messages } = encode(all);
    const place = which % messages.length;
    const kept = where % messages[place].length;
    const head = framed(messages.slice(0, place + 1));
    expect(() => decode(head.subarray(0, head.length - 1 - kept))).toThrow(MALFORMED);
    expect(() => decode(framed(messages.with(place, messages[place].subarray(0, kept))))).toThrow(MALFORMED);
  });
  fc.assert(property, SEEDED);
});

test("corrupt bytes are refused, or give cells that lie inside the input", () => {
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const property = fc.property(transactions, damage, (all, changes) => {
    const bytes = framed(encode(all).messages);
    for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
    let steps;
    try {
      ({ steps } = decode(bytes));
    } catch (error) {
      return void expect(error).toEqual(MALFORMED);
    }
    expect(steps.every((step) => step.kind !== "rows" || withinBounds(step.batch))).toBe(true);
  });
  fc.assert(property, { ...SEEDED, numRuns: 1500 });
});

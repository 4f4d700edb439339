import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeCopyText } from "../../src/drivers/postgres/copy-text.ts";
import { frame, join, rowsOf, SEEDED, tableOf, text, withinBounds } from "./support.ts";

const ESCAPES: Record<string, string> = {
  "\\": "\\",
  "\b": "b",
  "\t": "t",
  "\n": "n",
  "\v": "v",
  "\f": "f",
  "\r": "r",
};
const tables = tableOf(fc.option(text));

function line(cells: (string | null)[]): Buffer {
  const escaped = (cell: string) =>
    [...cell].map((each) => (each in ESCAPES ? `\\${ESCAPES[each]}` : each)).join("");
  return Buffer.from(`${cells.map((cell) => (cell === null ? "\\N" : escaped(cell))).join("\t")}\n`);
}

const decode = (lines: Buffer[], width: number) => decodeCopyText(join(...lines.map(frame)), width);

test("every value comes back as it was, and NULL apart from any text", () => {
  fc.assert(
    fc.property(tables, (rows) => {
      expect(rowsOf(decode(rows.map(line), rows[0].length))).toEqual(rows);
    }),
    SEEDED,
  );
});

test("a row that is cut short, or has a column too many or too few, is refused", () => {
  const property = fc.property(tables, fc.nat(), fc.nat(), (rows, which, where) => {
    const [lines, place, width] = [rows.map(line), which % rows.length, rows[0].length];
    const wrong = [lines[place].subarray(0, where % lines[place].length), line([...rows[place], "more"])];
    if (width > 1) wrong.push(line(rows[place].slice(1)));
    for (const each of wrong) expect(() => decode(lines.with(place, each), width)).toThrow(/COPY data/);
  });
  fc.assert(property, SEEDED);
});

test("a corrupt row is refused, or leaves every other row as it was", () => {
  const property = fc.property(
    tables,
    fc.nat(),
    fc.nat(),
    fc.constantFrom(0, 9, 10, 78, 92, 255),
    (rows, which, where, byte) => {
      const [lines, place] = [rows.map(line), which % rows.length];
      lines[place][where % lines[place].length] = byte;
      let batch;
      try {
        batch = decode(lines, rows[0].length);
      } catch (error) {
        return void expect(String(error)).toMatch(/COPY data/);
      }
      expect(withinBounds(batch)).toBe(true);
      expect(rowsOf(batch).toSpliced(place, 1)).toEqual(rows.toSpliced(place, 1));
    },
  );
  fc.assert(property, SEEDED);
});

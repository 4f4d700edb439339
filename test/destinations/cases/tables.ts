import { expect, test } from "vitest";
import type { Target } from "../../../src/model/table.ts";
import type { Start } from "../conformance.ts";
import { INT, type Leader, TEXT } from "../leader.ts";

const BIGINT = { kind: "integer", bits: 64 } as const;

async function problem(leader: Leader, ...targets: Target[]): Promise<string | undefined> {
  return [...(await leader.destination.inspect(targets)).values()][0]?.code;
}

export function tableCases(start: Start): void {
  test("a table with someone else's rows is refused, unless it is to be adopted or replaced", async () => {
    const leader = await start();
    const guests = leader.target("guests", { id: INT, name: TEXT });
    await leader.prepare(guests, { name: TEXT, id: BIGINT, own: INT }, "('old', 1, 7), ('extra', 2, 8)");
    expect(await problem(leader, guests)).toBe("TABLE_EXISTS");
    await expect(leader.begin(guests)).rejects.toMatchObject({
      code: "TABLE_EXISTS",
      scope: { table: guests.id },
    });

    await leader.load({ ...guests, ifExists: "adopt" }, [
      ["1", "new"],
      ["3", "three"],
    ]);
    await leader.apply(guests, [["update", "1", "newer"]]);
    expect(await leader.columns(guests)).toEqual(["name", "id", "own"]);
    expect(await leader.rows(guests, { own: INT })).toEqual([
      ["1", "newer", "7"],
      ["3", "three", null],
    ]);

    const hosts = leader.target("hosts", { id: INT }, { ifExists: "replace" });
    await leader.prepare(hosts, { other: TEXT }, "('x')");
    await leader.load(hosts, [["1"]]);
    expect(await leader.columns(hosts)).toEqual(["id"]);
    expect(await leader.rows(hosts)).toEqual([["1"]]);
  });

  test("an empty table is adopted only if it has room for every value", async () => {
    const leader = await start();
    const money = (scale: number) => ({ kind: "decimal", precision: 10, scale }) as const;
    const prices = leader.target("prices", { id: INT, price: money(2) });
    await leader.prepare(prices, { id: INT, price: money(2) });
    expect(await problem(leader, prices)).toBeUndefined();
    for (const types of [
      { id: INT, price: money(3) },
      { id: INT, price: TEXT },
      { id: INT, tax: INT },
    ]) {
      expect(await problem(leader, leader.target("prices", types))).toBe("TABLE_DOES_NOT_FIT");
    }
  });

  test("columns are added, swapped and dropped in place, with changes waiting", async () => {
    const leader = await start();
    const before = leader.target("people", { id: INT, old: TEXT, a: TEXT, b: TEXT });
    await leader.load(before, [["1", "o", "a1", "b1"]]);
    await leader.apply(before, [["update", "1", "merged", "a1", "b1"]]);
    // The engine merges what it can first. A change that still waits loses its value for the dropped column.
    await leader.change(before, [["update", "1", "waiting", undefined, "b2"]]);
    const [id, old, a, b] = before.columns;
    const after = {
      ...before,
      columns: [id, { ...a, name: "b" }, { ...b, name: "a" }, { ...old, id: "new" }],
    };
    await leader.alter(after);
    await leader.apply(after, [["insert", "2", "a3", "b3", "n"]]);
    expect(await leader.rows(after, { old__dropped: TEXT })).toEqual([
      ["1", "a1", "b2", null, "merged"],
      ["2", "a3", "b3", "n", null],
    ]);

    await leader.alter({ ...after, columns: after.columns.slice(0, 2), droppedColumns: "drop" });
    expect(await leader.columns(after)).toEqual(["id", "old__dropped", "b"]);
  });

  test("a load follows a change of types and of key", async () => {
    const leader = await start();
    const soft = { metadata: { deleted: "gone" } };
    const first = leader.target("parts", { id: INT, code: TEXT, size: INT }, soft);
    await leader.load(first, [
      ["1", "one", "1"],
      ["2", "two", "2"],
    ]);
    await leader.apply(first, [["delete", "2"]]);

    const wider = leader.target("parts", { id: BIGINT, code: INT, size: TEXT }, soft);
    await leader.load(wider, [["9000000000", "7", "big"]]);
    expect((await leader.rows(wider)).slice(1)).toEqual([
      ["2", null, "2"],
      ["9000000000", "7", "big"],
    ]);

    const rekeyed = leader.target("parts", { id: BIGINT, code: INT, size: TEXT }, { key: [2] });
    await leader.load(rekeyed, [
      [null, "1", "s"],
      ["5", "1", "m"],
      ["5", "1", "l"],
    ]);
    await leader.apply(rekeyed, [["update", "5", "2", "m"]]);
    expect(await leader.rows(rekeyed)).toEqual([
      ["5", "1", "l"],
      ["5", "2", "m"],
      [null, "1", "s"],
    ]);
  });

  test("an archive keeps its rows through a load, but not the values that are to be forgotten", async () => {
    const leader = await start({ retainMilliseconds: Number.POSITIVE_INFINITY });
    const log = leader.target("archive", { id: INT, email: TEXT }, { archive: true });
    await leader.load(log, [["1", "ann@x"]]);
    await leader.apply(log, [["insert", "2", "bob@x"]]);
    await leader.load(log, [["2", "masked"]], { forget: ["email"] });
    expect(await leader.rows(log)).toEqual([
      ["1", null],
      ["2", "masked"],
    ]);
    const [old] = await leader.destination.journals();
    const { quoteName, quoteTable } = leader.dialect;
    expect(await leader.query(`select ${quoteName("email")} from ${quoteTable(old)}`)).toEqual([[null]]);
  });

  test("a column that was set aside goes once it is to be forgotten, whatever its name has become", async () => {
    const leader = await start();
    const first = leader.target("staff", { id: INT, ssn: TEXT, note: TEXT });
    await leader.load(first, [["1", "secret", "kept"]]);
    await leader.alter(leader.target("staff", { id: INT }));
    const last = leader.target("staff", { id: INT, ssn__dropped: TEXT });
    await leader.alter(last);
    await leader.load(last, [["1", "own"]], { forget: ["ssn"] });
    expect(await leader.columns(last)).toEqual(["id", "note__dropped", "ssn__dropped"]);
    expect(await leader.rows(last, { note__dropped: TEXT })).toEqual([["1", "own", "kept"]]);
  });

  test("odd names work, the longest ones too, and names that cannot be kept apart are refused", async () => {
    const leader = await start();
    const { longestName, foldsCase } = leader.dialect;
    const size = longestName?.size ?? 300;
    const column = "c".repeat(size);
    for (const name of [`${"t".repeat(size - 1)}1`, `${"t".repeat(size - 1)}2`, 'it\'s "odd" `$$` ?']) {
      const table = leader.target(name, { "a'b\"c`d e": INT, select: TEXT, [column]: TEXT });
      await leader.load(table, [["1", "x", "y"]]);
      const narrower = { ...table, columns: table.columns.slice(0, 2) };
      await leader.alter(narrower);
      await leader.apply(narrower, [["update", "1", name]]);
      expect(await leader.rows(narrower)).toEqual([["1", name]]);
    }
    const named = (types: Record<string, typeof INT>) => problem(leader, leader.target("named", types));
    expect(await named({ [`${column}c`]: INT })).toBe(longestName && "NAME_TOO_LONG");
    expect(await named({ _rowsift_seq: INT })).toBe("COLUMN_NAME_CLASH");
    expect(await named({ id: INT, ID: INT })).toBe(foldsCase ? "COLUMN_NAME_CLASH" : undefined);
    const twins = ["twin", "TWIN"].map((name) => leader.target(name, { id: INT }));
    expect(await problem(leader, ...twins)).toBe(foldsCase ? "TABLE_NAME_CLASH" : undefined);
  });

  test("a table that was broken by hand stops by itself, and a load mends it", async () => {
    const leader = await start();
    const [sound, broken] = ["sound", "broken"].map((name) => leader.target(name, { id: INT, note: TEXT }));
    for (const table of [sound, broken]) await leader.load(table);
    await leader.run(`alter table ${leader.sqlName(broken)} drop column ${leader.dialect.quoteName("note")}`);
    for (const table of [sound, broken]) await leader.change(table, [["insert", "1", "secret"]]);

    const error = await leader.destination.merge().catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "DESTINATION_REFUSED", scope: { table: broken.id } });
    expect(error.message).not.toContain("secret");
    expect(await leader.rows(sound)).toEqual([]);
    await leader.record(broken, { phase: "failed", stoppedAt: 0 });
    await leader.merge();
    expect(await leader.rows(sound)).toEqual([["1", "secret"]]);
    await leader.load(broken, [["1", "mended"]]);
    expect(await leader.rows(broken)).toEqual([["1", "mended"]]);
  });
}

import { expect, test } from "vitest";
import type { Start } from "../conformance.ts";
import { INT, type Leader, TEXT } from "../leader.ts";

const DAY = 86_400_000;

async function counts(leader: Leader) {
  return (await leader.destination.journals()).map(({ name, rows, unmerged }) => [name, rows, unmerged]);
}

export function journalCases(start: Start): void {
  test("under retain 0 a journal holds only what awaits a merge", async () => {
    const leader = await start({ retainMilliseconds: 0 });
    const brief = leader.target("brief", { id: INT });
    await leader.begin(brief);
    await leader.change(brief, [["insert", "1"]]);
    await leader.publish(brief);
    await leader.change(
      brief,
      [
        ["insert", "2"],
        ["insert", "3"],
      ],
      { open: 1 },
    );
    expect(await counts(leader)).toEqual([["brief_JOURNAL_1800000000_1", 2, 2]]);
    await leader.merge();
    await leader.alter(leader.target("brief", { id: INT, note: TEXT }));
    expect(await counts(leader)).toEqual([["brief_JOURNAL_1800000000_2", 1, 1]]);
  });

  test("a merge removes the changes that are past their time, but none that is unmerged", async () => {
    const leader = await start({ retainMilliseconds: 7 * DAY });
    const weekly = leader.target("weekly", { id: INT });
    await leader.load(weekly);
    await leader.change(weekly, [["insert", "1"]], { time: Date.now() - 7 * DAY - 60_000 });
    await leader.change(weekly, [["insert", "2"]], { time: Date.now() - 7 * DAY + 600_000 });
    await leader.change(weekly, [["insert", "3"]], { time: Date.now() - 9 * DAY, open: 1 });
    await leader.merge();
    expect(await leader.rows(weekly)).toEqual([["1"], ["2"]]);
    expect(await counts(leader)).toEqual([["weekly_JOURNAL_1800000000_1", 2, 1]]);
  });

  test("prune drops old generations and what removed tables left, but no unmerged change", async () => {
    const leader = await start({ retainMilliseconds: Number.POSITIVE_INFINITY });
    const [kept, removed, halfway] = ["kept", "removed", "halfway"].map((name) =>
      leader.target(name, { id: INT }),
    );
    const prune = async (dryRun: boolean) =>
      (await leader.destination.pruneJournals({ dryRun })).map(({ name }) => name).sort();
    for (const table of [kept, kept, removed]) await leader.load(table);
    await leader.begin(halfway, [["1"]]);
    for (const table of [halfway, removed]) await leader.change(table, [["insert", "2"]]);
    await leader.record(removed, { phase: "removed", stoppedAt: 2 });
    await leader.record(halfway, { phase: "removed" });

    const doomed = [
      "halfway_JOURNAL_1800000000_1",
      "halfway_LOADING_1800000000",
      "kept_JOURNAL_1800000000_1",
    ];
    expect(await prune(true)).toEqual(doomed);
    expect(await prune(false)).toEqual(doomed);
    expect(await prune(false)).toEqual([]);
    await leader.merge();
    expect(await leader.rows(removed)).toEqual([["2"]]);
    expect(await prune(false)).toEqual(["removed_JOURNAL_1800000000_1"]);
    expect(await counts(leader)).toEqual([["kept_JOURNAL_1800000000_2", 0, 0]]);

    await leader.restart();
    await leader.load(halfway, [["3"]]);
    expect(await leader.rows(halfway)).toEqual([["3"]]);
  });
}

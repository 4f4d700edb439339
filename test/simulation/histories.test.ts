import { expect, test } from "vitest";
import { historyOf } from "./history.ts";
import { report, search, shrink } from "./shrink.ts";
import { simulate } from "./simulation.ts";
import { STORIES, TIMINGS, tell } from "./stories.ts";

test("400 random histories keep every promise", async () => {
  const failure = await search(1, 400);
  expect(failure && report(await shrink(failure))).toBeUndefined();
});

test.for(STORIES)("$title", async (story) => {
  for (let seed = 0; seed < TIMINGS; seed++) {
    expect(await simulate(tell(story, seed)), `timing ${seed}`).toBeUndefined();
  }
});

test("a history makes the same calls each time that it is played", async () => {
  const play = async (seed: number) => {
    const calls: string[] = [];
    await simulate(historyOf(seed), { trace: (line) => calls.push(line) });
    return calls;
  };
  for (const seed of [1, 2, 3, 4, 5]) {
    const calls = await play(seed);
    expect(calls.length).toBeGreaterThan(50);
    expect(await play(seed)).toEqual(calls);
  }
});

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { MUTANTS, type Mutant, optionsFor } from "./mutants.ts";
import { type Failure, report, search, shrink } from "./shrink.ts";
import { type Options, simulate } from "./simulation.ts";
import { STORIES, TIMINGS, tell } from "./stories.ts";

function load(mutant: Mutant): Promise<Options> {
  const folder = mkdtempSync(join(tmpdir(), "rowsift-mutant-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return optionsFor(mutant, folder);
}

async function brokenPromise({ story }: Mutant, options: Options) {
  if (!story) return (await search(1, 3000, options))?.violation.promise;
  for (const each of STORIES.filter(({ title }) => title.includes(story))) {
    for (let seed = 0; seed < TIMINGS; seed++) {
      const violation = await simulate(tell(each, seed), options);
      if (violation) return violation.promise;
    }
  }
  return undefined;
}

test.for(MUTANTS)("the simulation fails without: $rule", async (mutant) => {
  expect(mutant.breaks).toContain(await brokenPromise(mutant, await load(mutant)));
});

test("a failure shrinks to a few steps that still fail, and names its seed", async () => {
  const options = await load(MUTANTS.find(({ rule }) => rule === "only a held key is deleted") as Mutant);
  const failure = (await search(1, 100, options)) as Failure;
  const smallest = await shrink(failure, options);

  expect(failure.history.steps.length).toBeGreaterThan(10);
  expect(smallest.history.steps.length).toBeLessThan(7);
  expect(await simulate(smallest.history, options)).toEqual(smallest.violation);
  expect(report(smallest)).toContain(`Seed ${failure.seed} breaks "no leak"`);
});

import { type History, historyOf, type Step } from "./history.ts";
import type { Violation } from "./link.ts";
import { type Options, simulate } from "./simulation.ts";

export interface Failure {
  seed: number;
  history: History;
  violation: Violation;
}

/** Plays the histories of these seeds, up to the first that breaks a promise. */
export async function search(first: number, count: number, options?: Options): Promise<Failure | undefined> {
  for (let seed = first; seed < first + count; seed++) {
    const history = historyOf(seed);
    const violation = await simulate(history, options);
    if (violation) return { seed, history, violation };
    // Real timers and sockets get their turn.
    await new Promise(setImmediate);
  }
  return undefined;
}

/** Takes out steps, statements and waits for as long as the same promise still breaks. */
export async function shrink(failure: Failure, options?: Options): Promise<Failure> {
  let smallest = failure;
  const attempt = async (from: number, count: number, ...replacement: Step[]) => {
    const history = {
      ...smallest.history,
      steps: smallest.history.steps.toSpliced(from, count, ...replacement),
    };
    const violation = await simulate(history, options);
    if (violation?.promise !== failure.violation.promise) return false;
    smallest = { ...failure, history, violation };
    return true;
  };
  for (let before: Failure | undefined; before !== smallest; ) {
    before = smallest;
    for (const count of [16, 4, 1]) {
      for (let from = smallest.history.steps.length - count; from >= 0; from -= count)
        await attempt(from, count);
    }
    for (let place = 0; place < smallest.history.steps.length; place++) {
      for (const step of simpler(smallest.history.steps[place])) if (await attempt(place, 1, step)) break;
    }
  }
  return smallest;
}

function* simpler(step: Step): Generator<Step> {
  if (step.do === "commit") {
    const { statements } = step;
    if (statements.length > 3) yield { ...step, statements: statements.slice(0, statements.length >> 1) };
    for (const place of statements.keys()) yield { ...step, statements: statements.toSpliced(place, 1) };
    if (step.hidden) yield { ...step, hidden: undefined };
  }
  if (step.ticks > 0) yield { ...step, ticks: step.ticks >> 1 };
}

export function report({ seed, history, violation }: Failure): string {
  return [
    `Seed ${seed} breaks "${violation.promise}": ${violation.detail}`,
    JSON.stringify(history.setup),
    ...history.steps.map((step) => `  ${JSON.stringify(step)}`),
    `To see every call: npm run soak -- --seed ${seed} --histories 1 --trace`,
  ].join("\n");
}

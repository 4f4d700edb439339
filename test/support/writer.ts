import { setTimeout as sleep } from "node:timers/promises";

/** Calls `write` with 1, 2, 3 and so on for as long as `work` takes. */
export async function whileWriting<Result>(
  write: (turn: number) => Promise<unknown>,
  work: () => Promise<Result>,
): Promise<Result> {
  let finished = false;
  async function keepWriting(): Promise<void> {
    for (let turn = 1; !finished; turn++) {
      await write(turn);
      await sleep(2);
    }
  }
  const working = work().finally(() => {
    finished = true;
  });
  return (await Promise.all([working, keepWriting()]))[0];
}

import { alreadyRunning, isRunning } from "../monitor/control.ts";
import { withDestination, withSource } from "./connectors.ts";
import { createLog } from "./log.ts";
import { configFrom, type Options } from "./options.ts";
import { print, printJson } from "./output.ts";

export async function teardownCommand(options: Options & { dryRun?: boolean }): Promise<number> {
  const config = configFrom(options.from && options.to ? { table: ["*"], ...options } : options);
  const dryRun = options.dryRun ?? false;
  if (!dryRun && (await isRunning(config))) throw alreadyRunning(config);
  const log = createLog(options);
  const removed = await withDestination(config, log, async (destination) => {
    const state = await destination.readState();
    if (!state) return [];
    const things = await withSource(config, log, (source) => source.teardown(state.checkpoint, { dryRun }));
    if (dryRun) return things;
    // With no position, the next run loads every table again instead of reporting a gap.
    const { checkpoint } = await destination.claim(state.checkpoint);
    await destination.append({
      writes: [],
      tables: [],
      checkpoint: { ...checkpoint, position: undefined, receipt: undefined },
    });
    return things;
  });
  if (options.json) printJson({ dryRun, removed });
  else if (removed.length === 0) print("The source holds nothing of this pipeline.");
  else for (const thing of removed) print(`${dryRun ? "Would drop" : "Dropped"} ${thing}.`);
  return 0;
}

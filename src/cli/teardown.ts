import { teardown } from "../engine/teardown.ts";
import { alreadyRunning, isRunning } from "../monitor/control.ts";
import { withEnds } from "./connectors.ts";
import { createLog } from "./log.ts";
import { configFrom, type Options } from "./options.ts";
import { print, printJson } from "./output.ts";

export async function teardownCommand(options: Options & { dryRun?: boolean }): Promise<number> {
  const config = configFrom(options.from && options.to ? { table: ["*"], ...options } : options);
  const dryRun = options.dryRun ?? false;
  if (!dryRun && (await isRunning(config))) throw alreadyRunning(config);
  const removed = await withEnds(config, createLog(options), (ends) => teardown(ends, { dryRun }));
  if (options.json) printJson({ dryRun, removed });
  else if (removed.length === 0) print("The source holds nothing of this pipeline.");
  else for (const thing of removed) print(`${dryRun ? "Would drop" : "Dropped"} ${thing}.`);
  return 0;
}

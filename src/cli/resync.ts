import { callRunning } from "../monitor/control.ts";
import { configFrom, type Options } from "./options.ts";
import { conclude } from "./run.ts";
import { whileRunning } from "./running.ts";
import { reportFailures } from "./status.ts";

export async function resyncCommand(tables: string[], options: Options): Promise<number> {
  const config = configFrom(options);
  const status = await callRunning(config, { verb: "resync", tables });
  if (status) return reportFailures(status, options);
  // Loading every table again is also the way over a gap in the log.
  return whileRunning(
    { options, config, onLogGap: tables.length === 0 ? "resync" : undefined },
    async (pipeline) => {
      await pipeline.resync(tables);
      return conclude(pipeline.status(), options);
    },
  );
}

import type { Status } from "../engine/status.ts";
import { hasCode } from "../model/errors.ts";
import { configFrom, type Options } from "./options.ts";
import { printJson } from "./output.ts";
import { whileRunning } from "./running.ts";

export function runCommand(options: Options & { once?: boolean }): Promise<number> {
  return whileRunning(
    { options, config: configFrom(options), lasting: !options.once },
    async (pipeline, log) => {
      try {
        await pipeline.started();
        log.info({ tables: pipeline.status().tables.length }, "running");
        await (options.once ? pipeline.catchUp() : pipeline.ended);
      } catch (error) {
        if (options.once || !hasCode(error, "STOPPED")) throw error;
      }
      log.info(
        {},
        `${options.once ? "caught up" : "stopped"}; the source keeps its log for this pipeline until \`rowsift teardown\``,
      );
      return options.once ? conclude(pipeline.status(), options) : 0;
    },
  );
}

/** The exit status for a verb that brings tables up to date. */
export function conclude(status: Status, { json }: Options): number {
  if (json) printJson(status);
  return status.tables.some(({ phase }) => phase === "failed") ? 1 : 0;
}

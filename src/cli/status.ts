import { type Status, tableStatus } from "../engine/status.ts";
import { RowsiftError } from "../model/errors.ts";
import { callRunning } from "../monitor/control.ts";
import { withDestination } from "./connectors.ts";
import { createLog } from "./log.ts";
import { configFrom, type Options } from "./options.ts";
import { print, printJson, printTable, reportError } from "./output.ts";

export async function statusCommand(options: Options): Promise<number> {
  const config = configFrom(options);
  const status: Status =
    (await callRunning(config, { verb: "status" })) ??
    (await withDestination(config, createLog(options), async (destination) => {
      const state = await destination.readState();
      return {
        running: false,
        connected: false,
        position: state?.checkpoint.position,
        committedAt: state?.checkpoint.committedAt,
        tables: (state?.tables ?? [])
          .filter(({ phase }) => phase !== "removed")
          .map((table) => tableStatus(table)),
      };
    }));
  if (!options.json) {
    print(`Pipeline ${config.name} is ${status.running ? "running" : "not running"}.`);
    printTable(
      ["table", "state", "filter"],
      status.tables.map(({ id, phase, filter }) => [id, phase, filter]),
    );
  }
  return reportFailures(status, options);
}

/** Shows what stopped each failed table, and returns the exit status. */
export function reportFailures(status: Status, { json }: Options): number {
  const errors = status.tables.flatMap(({ phase, error }) => (phase === "failed" && error ? [error] : []));
  if (json) printJson(status);
  else for (const error of errors) reportError(new RowsiftError(error), false);
  return errors.length > 0 ? 1 : 0;
}

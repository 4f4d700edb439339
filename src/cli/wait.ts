import { RowsiftError } from "../model/errors.ts";
import { callRunning } from "../monitor/control.ts";
import { configFrom, type Options } from "./options.ts";
import { reportFailures } from "./status.ts";

export async function waitCommand(options: Options): Promise<number> {
  const status = await callRunning(configFrom(options), { verb: "wait" });
  if (status) return reportFailures(status, options);
  throw new RowsiftError({
    code: "NOT_RUNNING",
    cause: "No process is running this pipeline on this machine.",
    remedy: "Start `rowsift run`, or catch up with `rowsift run --once`.",
  });
}

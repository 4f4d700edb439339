import type { TableVerdict } from "../engine/verify.ts";
import { RowsiftError } from "../model/errors.ts";
import { callRunning } from "../monitor/control.ts";
import { configFrom, type Options } from "./options.ts";
import { printJson, printTable, reportError, save } from "./output.ts";
import { whileRunning } from "./running.ts";

export async function verifyCommand(
  tables: string[],
  options: Options & { repair?: boolean; report?: string },
) {
  const config = configFrom(options);
  const repair = options.repair ?? false;
  const result =
    (await callRunning(config, { verb: "verify", tables, repair })) ??
    (await whileRunning({ options, config, quiet: true, keepsRules: true }, (pipeline) =>
      pipeline.verify(tables, { repair }),
    ));
  const report = { pipeline: config.name, equal: result.tables.every(({ equal }) => equal), ...result };
  if (options.json) {
    printJson(report);
  } else {
    printTable(
      ["table", "rows", "missing", "extra", "different", "unsettled", "result"],
      result.tables.map((each) => [
        each.table,
        each.sourceRows,
        each.missing,
        each.extra,
        each.different,
        each.unsettled,
        word(each),
      ]),
    );
    for (const { error } of result.tables) if (error) reportError(new RowsiftError(error), false);
  }
  if (options.report) save(options.report, `${JSON.stringify(report, null, 2)}\n`);
  return report.equal ? 0 : 1;
}

function word({ equal, repaired, error }: TableVerdict): string {
  if (error) return "not checked";
  if (repaired) return "repaired";
  return equal ? "equal" : "differs";
}

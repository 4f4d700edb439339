import type { JournalInfo } from "../model/destination.ts";
import { tableId } from "../model/table.ts";
import { callRunning } from "../monitor/control.ts";
import { answerJournals } from "../monitor/requests.ts";
import { withDestination } from "./connectors.ts";
import { createLog } from "./log.ts";
import { configFrom, type Options } from "./options.ts";
import { print, printTable } from "./output.ts";

export async function journalCommand(
  action: "list" | "prune",
  options: Options & { dryRun?: boolean },
): Promise<number> {
  const config = configFrom(options);
  const request = { verb: "journals", prune: action === "prune", dryRun: options.dryRun === true } as const;
  const journals =
    (await callRunning(config, request)) ??
    (await withDestination(config, createLog(options), (destination) =>
      answerJournals(destination, request),
    ));
  const fate = ({ active }: JournalInfo) => {
    if (request.prune) return request.dryRun ? "would be dropped" : "dropped";
    return active ? "active" : "closed";
  };
  if (options.json) {
    print(JSON.stringify({ journals }, undefined, 2));
  } else if (journals.length === 0) {
    print(request.prune ? "There is nothing to prune." : "There are no journals.");
  } else {
    printTable(
      ["table", "journal", "rows", "unmerged", "state"],
      journals.map((each) => [
        each.table,
        tableId(each),
        String(each.rows),
        String(each.unmerged),
        fate(each),
      ]),
    );
  }
  return 0;
}

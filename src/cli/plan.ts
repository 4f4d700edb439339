import { preview, type TablePreview } from "../engine/preview.ts";
import { RowsiftError } from "../model/errors.ts";
import { withEnds } from "./connectors.ts";
import { createLog } from "./log.ts";
import { configFrom, type Options } from "./options.ts";
import { print, printable, printJson, printTable, reportError } from "./output.ts";

const ACTIONS: Record<TablePreview["action"], string> = {
  load: "would be loaded",
  repair: "has a changed filter; only the rows that differ would move",
  follow: "would go on streaming",
  remove: "would no longer be replicated; its rows stay",
  fail: "cannot be replicated",
};

export async function planCommand(options: Options): Promise<number> {
  const config = configFrom(options);
  const tables = await withEnds(config, createLog(options), ({ source, destination }) =>
    preview(source, destination, config),
  );
  if (options.json) printJson({ tables });
  else for (const table of tables) show(table);
  return tables.some(({ action }) => action === "fail") ? 1 : 0;
}

function show({ table, action, target, filter, matching, add, remove, columns, error }: TablePreview): void {
  print(printable(`${table}${target && target !== table ? ` (as ${target})` : ""} ${ACTIONS[action]}`));
  if (error) reportError(new RowsiftError(error), false);
  if (columns) {
    const count = (rows = 0) => rows.toLocaleString("en");
    print(`  filter: ${printable(filter ?? "none")}`);
    print(
      `  rows:   ${count(matching)} match${add === undefined ? "" : `, ${count(add)} to add, ${count(remove)} to remove`}`,
    );
    printTable(
      ["column", "type", "becomes", "type", ""],
      columns.map(({ source, sourceType, name, type, mask, key }) => [
        source,
        sourceType,
        name ?? "(left out)",
        type,
        [key && "key", mask].filter(Boolean).join(", "),
      ]),
      "  ",
    );
  }
  print("");
}

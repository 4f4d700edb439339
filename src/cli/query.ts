import { queryDestination } from "../engine/query.ts";
import { callRunning } from "../monitor/control.ts";
import { withDestination } from "./connectors.ts";
import { createLog } from "./log.ts";
import { configFrom, type Options } from "./options.ts";
import { print, printTable } from "./output.ts";

export async function queryCommand(sql: string, options: Options): Promise<number> {
  // Reading the copy needs neither the source nor the tables.
  const config = configFrom(options.to ? { from: "postgres://", table: ["*"], ...options } : options);
  const { columns, rows } =
    (await callRunning(config, { verb: "query", sql })) ??
    (await withDestination(config, createLog(options), (destination) => queryDestination(destination, sql)));
  if (options.json) {
    const objects = rows.map(
      (row) => `\n  {${row.map((value, place) => `${JSON.stringify(columns[place])}: ${value}`).join(", ")}}`,
    );
    print(`[${objects.join(",")}${rows.length > 0 ? "\n" : ""}]`);
  } else {
    const shown = (value: string) =>
      value.startsWith('"') ? (JSON.parse(value) as string) : value === "null" ? "NULL" : value;
    printTable(
      columns,
      rows.map((row) => row.map(shown)),
    );
  }
  return 0;
}

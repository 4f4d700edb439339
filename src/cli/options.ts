import type { Config } from "../config/config.ts";
import { loadConfig, quickConfig } from "../config/load.ts";
import { RowsiftError } from "../model/errors.ts";

/** What every verb takes. */
export interface Options {
  config?: string;
  json?: boolean;
  from?: string;
  to?: string;
  table?: string[];
  where?: string;
}

export function configFrom({ config, from, to, table, where }: Options): Config {
  if ([from, to, table, where].every((option) => option === undefined))
    return loadConfig(config ?? "rowsift.yaml");
  if (config === undefined && from !== undefined && to !== undefined && table)
    return quickConfig({ from, to, tables: table, where });
  throw new RowsiftError({
    code: "USAGE",
    cause: "--from, --to and --table stand in for a config file, and go together.",
    remedy: "Give all three, or none of them and a config file.",
    usage: true,
  });
}

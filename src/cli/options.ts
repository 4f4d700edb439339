import { existsSync } from "node:fs";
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
  /** The port for the dashboard. */
  monitor?: number;
}

export const CONFIG_FILE = "rowsift.yaml";

export function configFrom(options: Options): Config {
  const config = written(options);
  if (options.monitor === undefined) return config;
  return { ...config, monitor: { host: "127.0.0.1", ...config.monitor, port: options.monitor } };
}

function written({ config, from, to, table, where }: Options): Config {
  if ([from, to, table, where].every((option) => option === undefined)) {
    if (config !== undefined || existsSync(CONFIG_FILE)) return loadConfig(config ?? CONFIG_FILE);
    throw new RowsiftError({
      code: "CONFIG_MISSING",
      cause: `There is no ${CONFIG_FILE} in this folder.`,
      remedy:
        "Write one with `rowsift init SOURCE_URL`, name another with -c, or give --from, --to and --table.",
      usage: true,
    });
  }
  if (config === undefined && from !== undefined && to !== undefined && table)
    return quickConfig({ from, to, tables: table, where });
  throw new RowsiftError({
    code: "USAGE",
    cause: "--from, --to and --table stand in for a config file, and go together.",
    remedy: "Give all three, or none of them and a config file.",
    usage: true,
  });
}

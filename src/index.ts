import { launch } from "./cli/launch.ts";
import type { Config } from "./config/config.ts";
import { configOf, loadConfig } from "./config/load.ts";
import type { ConfigFile } from "./config/schema.ts";
import type { Report } from "./engine/status.ts";
import { teardown } from "./engine/teardown.ts";
import type { Verification } from "./engine/verify.ts";
import type { Log } from "./model/connector.ts";
import type { Destination } from "./model/destination.ts";

export type { Report, TableStatus } from "./engine/status.ts";
export type { TableVerdict } from "./engine/verify.ts";
export { type Batch, type Cell, cellAt, Op, rowAt } from "./model/batch.ts";
export { batchOf } from "./model/batch-builder.ts";
export type { Commit, TableStep, Write } from "./model/destination.ts";
export { type Problem, RowsiftError } from "./model/errors.ts";
export type { Position } from "./model/source.ts";
export type { Checkpoint, State, TableState } from "./model/state.ts";
export type { TableId, Target } from "./model/table.ts";
export type { LogicalType, Storage } from "./model/types.ts";
export type { Destination, Log, Verification };

/** The keys of a config file. `destination` may also be a function, which is called for each connection. */
export type PipelineConfig = Omit<ConfigFile, "destination"> & {
  destination: ConfigFile["destination"] | ((signal: AbortSignal) => Destination);
};

export interface RunningPipeline {
  /** Where the dashboard is, if the config has `monitor`. */
  readonly monitorUrl?: string;
  /** Resolves after `stop`, and rejects with any error that ends the pipeline before. */
  readonly ended: Promise<void>;
  /** Resolves once readers see all that is committed now. A failed table does not hold it up. */
  catchUp(): Promise<void>;
  status(): Promise<Report>;
  /** Compares these tables, or all of them, with the filtered source. */
  verify(tables?: string[]): Promise<Verification>;
  /** The source keeps its log for the next start. */
  stop(): Promise<void>;
  /** Stops, and drops what the pipeline made on the source. The copy stays. */
  teardown(): Promise<void>;
}

const ignore = () => {};
const SILENT: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** Starts a pipeline from a config or its file, and resolves once changes flow. */
export async function startPipeline(
  config: PipelineConfig | string,
  options: { log?: Log } = {},
): Promise<RunningPipeline> {
  const { pipeline, reporter, monitorUrl, close } = await launch(read(config), {
    log: options.log ?? SILENT,
    reload: (): Promise<void> => pipeline.reload(read(config)),
    destination:
      typeof config !== "string" && typeof config.destination === "function" ? config.destination : undefined,
  });
  const ended = pipeline.ended.finally(close);
  // Whoever awaits a method hears of the failure there.
  ended.catch(ignore);
  await pipeline.started().catch((error: unknown) => ended.then(() => Promise.reject(error)));
  return {
    monitorUrl,
    ended,
    catchUp: () => pipeline.catchUp(),
    status: () => reporter.report(),
    verify: (tables = []) => pipeline.verify(tables, { repair: false }),
    stop: close,
    async teardown() {
      await close();
      await pipeline.borrow((ends) => teardown(ends, { dryRun: false }));
    },
  };
}

function read(config: PipelineConfig | string): Config {
  if (typeof config === "string") return loadConfig(config);
  const locate = (path: readonly PropertyKey[]) => ["config", ...path].join(".");
  if (typeof config.destination !== "function") return configOf(config, process.cwd(), locate);
  // The schema asks for a URL, which is then never opened.
  const checked = configOf({ ...config, destination: "duckdb:unused" }, process.cwd(), locate);
  return { ...checked, destination: { ...checked.destination, url: "custom" } };
}

import type { Config } from "../config/config.ts";
import { Pipeline } from "../engine/pipeline.ts";
import type { Settings } from "../engine/settings.ts";
import type { Log } from "../model/connector.ts";
import { RowsiftError, toRowsiftError } from "../model/errors.ts";
import { serve } from "../monitor/control.ts";
import { answer, type Running } from "../monitor/requests.ts";
import { loadDestination, loadSource, withDestination } from "./connectors.ts";
import { createLog } from "./log.ts";
import { configFrom, type Options } from "./options.ts";
import { showProgress } from "./progress.ts";

/** A verb that is meant to end gives up on a server after about half a minute. */
const BRIEF_ATTEMPTS = 9;

export interface Run {
  options: Options;
  config: Config;
  /** It stays up until it is stopped. */
  lasting?: boolean;
  quiet?: boolean;
  /** It must not be the first start, which takes hold of the source's log. */
  needsState?: boolean;
  onLogGap?: Settings["onLogGap"];
}

/** Runs the pipeline in this process while `work` lasts, open to other verbs and to signals. */
export async function whileRunning<T>(
  run: Run,
  work: (pipeline: Pipeline, log: Log) => Promise<T>,
): Promise<T> {
  const { options, config } = run;
  const log = createLog({ json: options.json, level: run.quiet ? "warn" : "info" });
  if (
    run.needsState &&
    !(await withDestination(config, log, (each) => each.readState()))?.checkpoint.position
  ) {
    throw new RowsiftError({
      code: "NOT_STARTED",
      cause: `Pipeline "${config.name}" has not run yet, or was torn down.`,
      remedy: "Start it with `rowsift run`.",
    });
  }
  const [source, destination] = await Promise.all([loadSource(config, log), loadDestination(config, log)]);
  let running: Running | undefined;
  const stopServing = await serve(config, (request) => answer(running as Running, request));
  const pipeline = new Pipeline({
    connect: (signal) => ({ source: source(signal), destination: destination(signal) }),
    settings: { ...config, onLogGap: run.onLogGap ?? config.onLogGap },
    log,
    attempts: run.lasting ? undefined : BRIEF_ATTEMPTS,
  });
  const reload = async () => {
    try {
      await pipeline.reload(sameEnds(config, configFrom(options)));
      log.info({}, "config reloaded");
    } catch (thrown) {
      const { code, cause, remedy } = toRowsiftError(thrown);
      log.error({ code, remedy }, `The edited config was not taken up. ${cause}`);
      throw thrown;
    }
  };
  running = { pipeline, reload };

  const stop = () => {
    // A second signal ends the process at once, which is safe at any moment.
    process.off("SIGINT", stop).off("SIGTERM", stop);
    log.info({}, "stopping");
    void pipeline.stop();
  };
  process.on("SIGINT", stop).on("SIGTERM", stop);
  process.on("SIGHUP", () => reload().catch(() => {}));
  const stopProgress = showProgress(() => pipeline.status(), log, options.json);
  try {
    return await work(pipeline, log);
  } finally {
    stopProgress();
    await pipeline.stop();
    stopServing();
  }
}

function sameEnds(old: Config, edited: Config): Config {
  const fixed = ({ name, source, destination, retainMilliseconds, monitor }: Config) =>
    JSON.stringify([name, source, destination, String(retainMilliseconds), monitor]);
  if (fixed(old) === fixed(edited)) return edited;
  throw new RowsiftError({
    code: "RESTART_NEEDED",
    cause: "name, source, destination, journal and monitor cannot change while rowsift runs.",
    remedy: "Stop it and start it again.",
    usage: true,
  });
}

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { type PostgresOptions, startPostgres } from "../servers/index.ts";
import { Pipeline } from "./pipeline.ts";

/** One timed piece of work. */
export interface Timing {
  seconds: number;
  /** Of the rowsift process, if it was one. */
  peakBytes?: number;
}

export interface Measurement extends Timing {
  /** The same in every run. */
  what: string;
  /** Rows or changes, from which a rate is worked out. */
  rows: number;
  /** What did comparable work in the same run. */
  beside?: { what: string; seconds: number };
  note?: string;
}

/** Each file in `cases/` has one as its default export, and is named after it. It throws if a result is wrong. */
export type Case = (bench: Bench) => Promise<Measurement[]>;

export interface Database {
  url: string;
  version: number;
  client: pg.Client;
}

export async function timed(work: () => Promise<unknown>): Promise<Timing> {
  const start = performance.now();
  await work();
  return { seconds: (performance.now() - start) / 1000 };
}

/** What one run of one case may use. All of it is removed afterwards. */
export class Bench {
  private readonly cleanups: (() => unknown)[] = [];

  constructor(
    private readonly scale: number,
    private readonly run: number,
  ) {}

  /** A full-size count under `--scale`. */
  scaled(count: number): number {
    return Math.max(1, Math.round(count * this.scale));
  }

  /** Cleanups run last to first. */
  defer(cleanup: () => unknown): void {
    this.cleanups.unshift(cleanup);
  }

  /** Runs the contenders one by one. Who goes first changes from run to run, as going first can matter. */
  async inTurn<Result>(...contenders: (() => Promise<Result>)[]): Promise<Result[]> {
    const results: Result[] = [];
    for (let turn = 0; turn < contenders.length; turn++) {
      const index = (turn + this.run) % contenders.length;
      results[index] = await contenders[index]();
    }
    return results;
  }

  /** A server with default durability, and room enough that no checkpoint falls into a timing. */
  async postgres(settings: PostgresOptions["settings"] = {}): Promise<Database> {
    const { url, version, stop } = await startPostgres({ settings: { max_wal_size: "16GB", ...settings } });
    this.defer(stop);
    const client = new pg.Client(url);
    await client.connect();
    this.defer(() => client.end());
    return { url, version, client };
  }

  /** The real binary with this config. The destination is a new DuckDB file unless it names one. */
  pipeline(config: Record<string, unknown>): Pipeline {
    const directory = mkdtempSync(join(tmpdir(), "rowsift-bench-"));
    this.defer(() => rmSync(directory, { recursive: true }));
    return new Pipeline(directory, { destination: "duckdb:copy.duckdb", ...config });
  }

  async close(): Promise<void> {
    for (const cleanup of this.cleanups.splice(0)) await cleanup();
  }
}

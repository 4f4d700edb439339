import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import type { Timing } from "./case.ts";

const BINARY = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const REPORT_PEAK = `data:text/javascript,import { writeSync } from "node:fs";
  import { isMainThread } from "node:worker_threads";
  if (isMainThread) process.on("exit", () => writeSync(3, String(process.resourceUsage().maxRSS * 1024)));`;

/** Runs the real binary, and times it from spawn to exit. */
export class Pipeline {
  constructor(
    private readonly directory: string,
    private config: Record<string, unknown>,
  ) {
    this.configure({});
  }

  /** Replaces these top-level keys. */
  configure(keys: Record<string, unknown>): void {
    this.config = { ...this.config, ...keys };
    writeFileSync(join(this.directory, "rowsift.yaml"), stringify(this.config));
  }

  /** Throws unless the exit status is 0. */
  async command(...args: string[]): Promise<Timing & { stdout: string }> {
    const start = performance.now();
    const child = spawn(process.execPath, ["--import", REPORT_PEAK, BINARY, ...args], {
      cwd: this.directory,
      stdio: ["ignore", "pipe", "pipe", "pipe"],
    });
    const outputs = Promise.all(child.stdio.slice(1).map((stream) => text(stream as Readable)));
    const [status] = await once(child, "exit");
    const seconds = (performance.now() - start) / 1000;
    const [stdout, stderr, peak] = await outputs;
    if (status !== 0) throw new Error(`rowsift ${args[0]} exited with ${status}:\n${stdout}${stderr}`);
    return { seconds, peakBytes: Number(peak), stdout };
  }

  runOnce(): Promise<Timing> {
    return this.command("run", "--once");
  }

  async query(sql: string): Promise<Record<string, unknown>[]> {
    return JSON.parse((await this.command("query", sql, "--json")).stdout);
  }
}

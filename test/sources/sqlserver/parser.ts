import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { cacheDirectory } from "../../../tools/servers/install.ts";

/** maxdop is a formatter around ScriptDom, Microsoft's own T-SQL parser, and needs no .NET runtime. */
const VERSION = "0.1.3";
const home = join(cacheDirectory, `maxdop-${VERSION}`);
const program = join(home, "maxdop");

function install(): void {
  mkdirSync(home, { recursive: true });
  // Test files install side by side, so the program appears in one step.
  const staging = mkdtempSync(join(home, "staging-"));
  const pip = ["-m", "pip", "install", "--only-binary=:all:", "--target", staging, `maxdop==${VERSION}`];
  execFileSync("python3", pip, { stdio: "pipe" });
  renameSync(join(staging, "bin", "maxdop"), program);
  rmSync(staging, { recursive: true });
}

/** What SQL Server 2016's grammar has against a batch. Empty if it is valid. */
export function syntaxErrors(batch: string): string {
  if (!existsSync(program)) install();
  const { status, stderr, error } = spawnSync(program, ["--parser-version", "2016"], {
    input: batch,
    encoding: "utf8",
    stdio: ["pipe", "ignore", "pipe"],
  });
  return status === 0 ? "" : `${error ?? stderr} in: ${batch.slice(0, 2000)}`;
}

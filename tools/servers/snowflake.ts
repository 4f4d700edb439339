import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { cacheDirectory, onPath, provide } from "./install.ts";
import { freePort, launch } from "./process.ts";

/** fakesnow cannot be imported beside version 5 of the connector. */
const PACKAGES = ["fakesnow[server]==0.12.1", "snowflake-connector-python==4.8.1"];
const ENVIRONMENT = join(cacheDirectory, "fakesnow-0.12.1");
const SHIM = fileURLToPath(new URL("snowflake.py", import.meta.url));

export interface SnowflakeEmulator {
  /** With a key to log in with. The first login creates the database. */
  url(database: string): string;
  /** All that sessions in this database, or in any for `*`, have sent, in order. */
  statements(database: string): Promise<string[]>;
  /** Holds each statement that failed, with the reason. */
  logFile: string;
  stop(): Promise<void>;
}

/** Starts fakesnow, which is an emulator and not Snowflake, on loopback. */
export async function startSnowflake(): Promise<SnowflakeEmulator> {
  const python = provideEnvironment();
  const directory = mkdtempSync(join(tmpdir(), "rowsift-snowflake-"));
  const port = await freePort();
  const keyFile = join(directory, "key.p8");
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  writeFileSync(keyFile, privateKey.export({ format: "pem", type: "pkcs8" }));
  const statements = async (database: string) =>
    (await fetch(`http://127.0.0.1:${port}/statements/${database}`)).json() as Promise<string[]>;
  const stop = await launch({
    // Without -I, the shim's own name would hide the snowflake package.
    command: [python, "-I", SHIM, String(port), directory],
    directory,
    signal: "KILL",
    probe: () => statements("none"),
  });
  const parameters = new URLSearchParams({
    account: "emulator",
    sslmode: "disable",
    private_key_file: keyFile,
  });
  return {
    url: (database) => `snowflake://tester@127.0.0.1:${port}/${database}?${parameters}`,
    statements,
    logFile: join(directory, "server.log"),
    stop,
  };
}

function provideEnvironment(): string {
  const python = join(ENVIRONMENT, "bin", "python");
  if (existsSync(python)) return python;
  const base = provide({
    title: "Python 3.11 or later",
    find: findPython,
    debian: ["python3", "python3-venv"],
  });
  console.error("Installing fakesnow.");
  mkdirSync(cacheDirectory, { recursive: true });
  // Test files run side by side, so each builds its own, and the first to finish is kept.
  const draft = mkdtempSync(`${ENVIRONMENT}-`);
  try {
    execFileSync(base, ["-m", "venv", draft]);
    const install = ["-m", "pip", "install", "--quiet", "--only-binary", ":all:", ...PACKAGES];
    execFileSync(join(draft, "bin", "python"), install);
    if (!existsSync(python)) renameSync(draft, ENVIRONMENT);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return python;
}

function findPython(): string | undefined {
  const python = onPath("python3");
  try {
    if (python) execFileSync(python, ["-c", "import sys, ensurepip; assert sys.version_info >= (3, 11)"]);
    return python;
  } catch {
    return undefined;
  }
}

import { type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export async function freePort(): Promise<number> {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), "close");
  return port;
}

/**
 * Runs a server until standard input closes, then removes its directory. The kernel closes that
 * pipe however this process ends, so even SIGKILL leaves nothing behind.
 */
const WATCHDOG = `
  directory=$1 signal=$2; shift 2
  exec 3<&0
  trap '' PIPE
  "$@" >"$directory/server.log" 2>&1 & server=$!
  (read -r _ <&3; kill -s "$signal" $server) 2>/dev/null &
  wait $server; echo stopped
  read -r _; rm -rf "$directory"`;

const START_MILLISECONDS = 90_000;

export interface Launch {
  command: string[];
  directory: string;
  /** Ends the server at once. Its data is thrown away anyway. */
  signal: "QUIT" | "KILL";
  user?: Pick<SpawnOptions, "uid" | "gid">;
  /** Throws until the server accepts connections. */
  probe(): Promise<unknown>;
}

/** Starts a server and returns the function that stops it. */
export async function launch({ command, directory, signal, user, probe }: Launch) {
  const watchdog = spawn("sh", ["-c", WATCHDOG, "sh", directory, signal, ...command], {
    ...user,
    cwd: "/",
    detached: true,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const exited = once(watchdog, "exit");
  let stopped = false;
  watchdog.stdout.on("data", () => {
    stopped = true;
  });
  for (const handle of [watchdog, watchdog.stdin as Socket, watchdog.stdout as Socket]) handle.unref();

  async function stop(): Promise<void> {
    watchdog.ref();
    watchdog.stdin.end();
    await exited;
  }

  for (const deadline = Date.now() + START_MILLISECONDS; ; await sleep(50)) {
    try {
      await probe();
      return stop;
    } catch (cause) {
      if (!stopped && Date.now() < deadline) continue;
      const log = readFileSync(join(directory, "server.log"), "utf8");
      await stop();
      throw new Error(`The server did not start:\n${log}`, { cause });
    }
  }
}

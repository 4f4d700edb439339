import { lstatSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RowsiftError } from "./errors.ts";

/** A folder that only this user can enter, the same for all their rowsift processes. */
export function privateDirectory(): string {
  const user = process.getuid?.();
  const path = join(tmpdir(), `rowsift-${user ?? "user"}`);
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const found = lstatSync(path);
  if (user === undefined || (found.isDirectory() && found.uid === user && (found.mode & 0o077) === 0))
    return path;
  throw new RowsiftError({
    code: "TEMPORARY_FOLDER_UNSAFE",
    cause: `${path} is not a folder that is private to this user.`,
    remedy: "Remove it, or set TMPDIR to another place.",
  });
}

let scratch: string | undefined;

/** A private folder that goes when this process does. After a kill, the next process removes it. */
export function scratchDirectory(): string {
  if (!scratch) {
    const parent = privateDirectory();
    const remove = (path: string) => rmSync(path, { recursive: true, force: true });
    for (const name of readdirSync(parent)) {
      const owner = /^scratch-(\d+)-/.exec(name)?.[1];
      if (owner && !isRunning(Number(owner))) remove(join(parent, name));
    }
    const path = mkdtempSync(join(parent, `scratch-${process.pid}-`));
    process.once("exit", () => remove(path));
    scratch = path;
  }
  // A cleaner of old temporary files may have taken it.
  mkdirSync(scratch, { recursive: true, mode: 0o700 });
  return scratch;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

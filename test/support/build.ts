import { execFileSync } from "node:child_process";

/** Tests drive the built binary, so every run builds it first. Types are `npm run typecheck`'s job. */
export function setup(): void {
  execFileSync("node_modules/.bin/tsc", ["--noCheck"], { stdio: "inherit" });
}

import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { NoSkips } from "./test/support/no-skips.ts";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/build.ts",
    // Most tests spend half their time waiting for a server.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
    // The first test of a file may install and start a server.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 50 } },
    reporters: process.env.CI === "true" ? ["default", new NoSkips()] : ["default"],
  },
});

import type { Reporter, TestModule } from "vitest/node";

/** Fails a run in which a test was skipped. Only `*.live.test.ts` may be: it needs an outside account or server. */
export class NoSkips implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]): void {
    for (const module of modules.filter(({ moduleId }) => !moduleId.endsWith(".live.test.ts"))) {
      for (const test of module.children.allTests("skipped")) {
        console.error(`Skipped, which CI does not allow: ${module.relativeModuleId} > ${test.fullName}`);
        process.exitCode = 1;
      }
    }
  }
}

import { type Problem, RowsiftError } from "./errors.ts";

/** One line of `check`. */
export interface Finding {
  /** What was looked at, in a few words. */
  subject: string;
  /** `run` works in spite of a warning. `unchecked` means that the question could not be answered. */
  outcome: "ok" | "warning" | "failed" | "unchecked";
  /** Present unless the outcome is ok. */
  problem?: Problem;
}

/** Runs a test that throws what it finds wrong. */
export async function findingOf(subject: string, test: () => unknown): Promise<Finding> {
  try {
    await test();
    return { subject, outcome: "ok" };
  } catch (error) {
    if (!(error instanceof RowsiftError)) throw error;
    return { subject, outcome: "failed", problem: error.toJSON() };
  }
}

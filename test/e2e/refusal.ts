import { expect } from "vitest";
import type { Outcome } from "../support/rowsift.ts";

/** One message that says what is wrong, with no stack trace and no password. */
export function expectRefusal(outcome: Outcome, expected: { status: 1 | 2; says: RegExp }): void {
  const output = outcome.stdout + outcome.stderr;
  expect(outcome.stderr).toMatch(expected.says);
  expect(outcome.stderr).toMatch(/^rowsift: .+ \([A-Z_]+\)\n.+/ms);
  expect(outcome.stderr.match(/^rowsift: |"code":/gm), output).toHaveLength(1);
  expect(output).not.toMatch(/\bat .*:\d+:\d+|secret[0-9a-f]{16}/);
  expect(outcome.status, output).toBe(expected.status);
}

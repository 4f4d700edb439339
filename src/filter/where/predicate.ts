import type { Table } from "../../model/table.ts";
import { type CellTest, cellTestOf, FALSE, NEITHER, swapTruth, TRUE } from "./cell-test.ts";
import { constantFor } from "./constants.ts";
import { type Expr, type Family, isNotTrue, negation, operandsOf, ungroup } from "./tree.ts";

/**
 * A filter with NOT and IS TRUE moved down into its leaves, so that each node simply holds or does
 * not. `expr` is true in SQL exactly where the node holds.
 */
export type Predicate = { expr: Expr } & (
  | { kind: "and" | "or"; terms: Predicate[] }
  /** Holds where the test's truth is one of `wanted`. */
  | { kind: "cell"; test: CellTest; wanted: number }
  | { kind: "constant"; holds: boolean }
  | { kind: "source" }
);

/** The predicate that holds where the truth of `original` is one of `wanted`. */
export function toPredicate(original: Expr, table: Table, family: Family, wanted = TRUE): Predicate {
  const bare = ungroup(original);
  const expr = wanting(bare, wanted);
  const operands = operandsOf(bare);

  if (bare.kind === "not") return toPredicate(operands[0], table, family, swapTruth(wanted));
  if (bare.kind === "is" && (bare.text === "true" || bare.text === "false")) {
    const named = bare.text === "true" ? TRUE : FALSE;
    const wantsNamed = Boolean(wanted & TRUE) !== Boolean(bare.negated);
    return toPredicate(operands[0], table, family, wantsNamed ? named : swapTruth(named) | NEITHER);
  }
  if (bare.kind === "and" || bare.kind === "or") {
    const kind = (bare.kind === "and") === Boolean(wanted & TRUE) ? "and" : "or";
    const terms = operands
      .map((operand) => toPredicate(operand, table, family, wanted))
      .flatMap((term) => (term.kind === kind ? term.terms : [term]));
    return { kind, terms, expr };
  }

  const truth = constantTruth(bare, family);
  if (truth !== undefined) return { kind: "constant", holds: Boolean(truth & wanted), expr };
  const test = cellTestOf(bare, table, family);
  return test ? { kind: "cell", test, wanted, expr } : { kind: "source", expr };
}

export function needsSource(predicate: Predicate): boolean {
  if ("terms" in predicate) return predicate.terms.some(needsSource);
  return predicate.kind === "source" || (predicate.kind === "cell" && predicate.test.abstains);
}

/** `wanted` always has exactly one of TRUE and FALSE. */
function wanting(expr: Expr, wanted: number): Expr {
  if (wanted & NEITHER) return isNotTrue(wanted & TRUE ? negation(expr) : expr);
  return wanted & TRUE ? expr : negation(expr);
}

/** TRUE, FALSE and NULL, and the `1 = 1` that generated filters start with. */
function constantTruth(expr: Expr, family: Family): number | undefined {
  if (expr.kind === "null") return NEITHER;
  if (expr.kind === "boolean") return expr.text === "true" ? TRUE : FALSE;
  if (expr.kind !== "compare" || expr.text !== "=") return undefined;
  const [left, right] = operandsOf(expr).map((operand) =>
    operand.kind === "number" ? constantFor({ kind: "decimal" }, operand, family) : undefined,
  );
  if (!left || !right) return undefined;
  return left.text === right.text ? TRUE : FALSE;
}

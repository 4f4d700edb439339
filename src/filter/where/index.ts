import { RowsiftError } from "../../model/errors.ts";
import type { SqlFilter, Table } from "../../model/table.ts";
import type { PlanContext, TablePlan } from "../plan.ts";
import { bindColumns } from "./columns.ts";
import { Judge } from "./judge.ts";
import { parseFilter } from "./parser.ts";
import { toPredicate } from "./predicate.ts";
import { toSqlFilter } from "./render.ts";
import { refuseUnsteadyTimes } from "./staleness.ts";
import { resolveTimeZone } from "./time-zone.ts";
import { type Expr, type Family, FilterFault, junction, ungroup } from "./tree.ts";

/** A rule that keeps the rows for which it is true. It is not yet tied to a table. */
export interface Condition {
  /** `file:line`. */
  origin: string;
  expression(table: Table): Expr;
  /** Words for the place that a node's `at` stands for. */
  locate(at: number): string;
}

/** Parses a `where`. Throws a usage error with the position of the fault. */
export function whereCondition(text: string, origin: string, family: Family): Condition {
  const locate = (at: number) => `${origin}, at character ${[...text.slice(0, at)].length + 1} of the filter`;
  const expr = locating(locate, undefined, () => parseFilter(text, family));
  return { origin, expression: () => expr, locate };
}

/** Ties conditions to a table and ANDs them. Undefined if they keep every row by saying `true`. */
export function bindConditions(
  conditions: Condition[],
  table: Table,
  context: PlanContext,
): { filter: SqlFilter; judge: NonNullable<TablePlan["judge"]> } | undefined {
  const { syntax } = context.source;
  const terms = conditions
    .map((condition) => locating(condition.locate, table, () => bind(condition, table, context)))
    .filter(({ kind, text }) => kind !== "boolean" || text !== "true");
  if (terms.length === 0) return undefined;

  const expr = junction("and", terms);
  const judge = new Judge(toPredicate(expr, table, syntax.family), table, context.source);
  return { filter: toSqlFilter(expr, syntax), judge: (batch, wanted) => judge.judge(batch, wanted) };
}

function bind(condition: Condition, table: Table, context: PlanContext): Expr {
  const { family } = context.source.syntax;
  const expr = bindColumns(ungroup(condition.expression(table)), table, family);
  refuseUnsteadyTimes(expr, table);
  return resolveTimeZone(expr, table, family, context.catalogue.timeZone);
}

function locating<T>(locate: Condition["locate"], table: Table | undefined, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof FilterFault)) throw error;
    throw new RowsiftError({
      code: error.code,
      scope: table && { table: table.id },
      cause: `${locate(error.at)}: ${error.fact}`,
      remedy: error.remedy,
      usage: true,
    });
  }
}

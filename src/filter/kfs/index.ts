import { RowsiftError } from "../../model/errors.ts";
import type { Source } from "../../model/source.ts";
import type { Table } from "../../model/table.ts";
import type { PlanContext } from "../plan.ts";
import { bindConditions, type Condition } from "../where/index.ts";
import { type Expr, isNotTrue } from "../where/tree.ts";
import { ruleExpression } from "./expression.ts";
import { type Leaf, type RuleNode, readRuleFile } from "./rule-file.ts";

export interface SkipRule {
  /** The key as it is written in the file. */
  table: string;
  origin: string;
  /** Keeps the rows that the rule does not match. */
  condition: Condition;
  /** For each value that may have been read in the wrong encoding, the rows that have it. */
  doubtful: Condition[];
}

/** Reads a KFS `skipeventbyvalue` file. */
export function readSkipRules(file: string, encoding?: string): SkipRule[] {
  const locate = (line: number) => `${file}:${line}`;
  const conditionAt = (line: number, expression: (table: Table) => Expr): Condition => ({
    origin: locate(line),
    expression,
    locate,
  });
  return readRuleFile(file, encoding).map(({ table, line, root }) => ({
    table,
    origin: locate(line),
    condition: conditionAt(line, (bound) => isNotTrue(ruleExpression(root, bound))),
    doubtful: (encoding === undefined ? leavesOf(root) : [])
      .filter(({ value }) => /\P{ASCII}/u.test(value))
      .map((leaf) => conditionAt(leaf.line, (bound) => ruleExpression(findingValue(leaf), bound))),
  }));
}

/**
 * Text saved as GBK can also be valid UTF-8 with other letters, and the rule would then drop nothing.
 * So until the encoding is stated, each value that is not ASCII must occur in the table.
 */
export async function probeSkipRule(
  rule: SkipRule,
  table: Table,
  context: PlanContext,
  source: Pick<Source, "count">,
): Promise<void> {
  const key = table.key.map((name) => table.columns.findIndex((column) => column.name === name));
  for (const condition of rule.doubtful) {
    const filter = bindConditions([condition], table, context)?.filter;
    if ((await source.count({ table, columns: key, key, filter })) > 0) continue;
    throw new RowsiftError({
      code: "SKIP_RULE_ENCODING",
      scope: { table: table.id },
      cause: `${condition.origin}: This value is not ASCII and matches no row of ${table.id}, so the file may not be UTF-8.`,
      remedy: "State its encoding: skip_rules: { file: …, encoding: utf-8 }, or gbk, or whichever it is.",
      usage: true,
    });
  }
}

function leavesOf(rule: RuleNode): Leaf[] {
  return "alternatives" in rule ? rule.alternatives.flat().flatMap(leavesOf) : [rule];
}

/** A garbled value differs from every row, so `<>` and the like would prove nothing. */
function findingValue(leaf: Leaf): Leaf {
  return /^[<>!]/.test(leaf.function) ? { ...leaf, function: "=" } : leaf;
}

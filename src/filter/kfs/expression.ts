import type { Column, Table } from "../../model/table.ts";
import { columnNamed } from "../where/columns.ts";
import { isDecimal } from "../where/constants.ts";
import { type Expr, FilterFault, junction, node, type Part } from "../where/tree.ts";
import type { Leaf, RuleNode } from "./rule-file.ts";

const SQL_OPERATORS: Record<string, string> = { "==": "=", equals: "=", "!=": "<>" };

/** The SQL that is true where a rule matches. A node's `at` is its line. */
export function ruleExpression(rule: RuleNode, table: Table): Expr {
  if (!("alternatives" in rule)) return leafExpression(rule, table);
  const allOf = (nodes: RuleNode[]) =>
    junction(
      "and",
      nodes.map((child) => ruleExpression(child, table)),
    );
  return junction("or", rule.alternatives.map(allOf));
}

function leafExpression(leaf: Leaf, table: Table): Expr {
  const { value, line } = leaf;
  const subject = columnNamed(leaf.column, line, table, true);
  const column = table.columns[subject.column];
  const compare = (left: Expr, operator: string, right: Expr) =>
    node("compare", operator, line, [left, operator, right]);
  const upper = (operand: Expr) =>
    node("call", "upper", line, [node("name", "upper", line), "(", operand, ")"]);

  if (
    /^(equalsIgnoreCase|startsWith|endsWith|contains)$/.test(leaf.function) &&
    column.type.kind !== "text"
  ) {
    throw misfit(leaf, column, `${leaf.function} takes text`, "Use one of > < >= <= = <>.");
  }
  switch (leaf.function) {
    case "equalsIgnoreCase":
      return compare(upper(subject), "=", upper(node("text", value, line)));
    case "startsWith":
      return like(subject, "", leaf, "%");
    case "endsWith":
      return like(subject, "%", leaf, "");
    case "contains":
      return like(subject, "%", leaf, "%");
    default:
      return compare(subject, SQL_OPERATORS[leaf.function] ?? leaf.function, literalFor(leaf, column));
  }
}

/** The value's own wildcards stay text. A backslash would not be an escape in every source. */
function like(subject: Expr, before: string, { value, line }: Leaf, after: string): Expr {
  const needsEscape = /[%_[\\]/.test(value);
  const pattern = before + (needsEscape ? value.replace(/[%_[!]/g, "!$&") : value) + after;
  const parts: Part[] = [subject, "LIKE", node("text", pattern, line)];
  if (needsEscape) parts.push("ESCAPE", node("text", "!", line));
  return node("like", "~~", line, parts);
}

/** The column's type says how the value is read, whether or not the file quotes it. */
function literalFor(leaf: Leaf, column: Column): Expr {
  const trimmed = leaf.value.trim();
  switch (column.type.kind) {
    case "integer":
    case "decimal":
    case "float":
      if (isDecimal(trimmed)) return node("number", trimmed.replace(/^\+/, ""), leaf.line);
      throw misfit(leaf, column, "the value is not a number", "Write it like 1234.5, without separators.");
    case "date":
    case "time":
    case "timestamp":
    case "timestamptz":
      if (trimmed) return node("text", trimmed, leaf.line);
      throw misfit(leaf, column, "the value is empty", "Write it like 2024-01-31 or 23:59:00.");
    default:
      return node("text", leaf.value, leaf.line);
  }
}

function misfit(leaf: Leaf, column: Column, why: string, remedy: string): FilterFault {
  return new FilterFault(
    "SKIP_RULE_INVALID",
    leaf.line,
    `${column.name} is ${column.sourceType}, but ${why}.`,
    remedy,
  );
}

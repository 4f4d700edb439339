import type { SqlSyntax } from "../../model/source.ts";
import type { SqlFilter } from "../../model/table.ts";
import { keys } from "./cursor.ts";
import { type Expr, nodesOf, operandsOf, type Part } from "./tree.ts";

const NO_SPACE_AFTER = keys("( [ . ::");
const NO_SPACE_BEFORE = keys(") [ ] , . ::");
/** Written like calls, but part of SQL's grammar, so no catalogue lists them. */
const NOT_FUNCTIONS = keys("any all some row coalesce nullif greatest least");

/** Writes a bound expression as SQL. Spacing, comments and the case of keywords leave no trace. */
export function toSqlFilter(expr: Expr, syntax: SqlSyntax): SqlFilter {
  const functions = new Map<string, SqlFilter["functions"][number]>();
  const operators = new Set<string>();
  for (const { kind, text, schema } of nodesOf(expr)) {
    if (kind === "call" && schema !== undefined) {
      functions.set(`${schema}.${text}`, { schema, name: text });
    } else if ((kind === "call" || kind === "field") && !NOT_FUNCTIONS.has(text)) {
      functions.set(text, { name: text === "trim" && syntax.family === "postgres" ? "btrim" : text });
    } else if (["compare", "distinct", "in", "between", "like", "operator"].includes(kind)) {
      operators.add(text);
    }
  }
  return {
    sql: render(expr, syntax),
    columns: columnsOf(expr),
    functions: [...functions.values()],
    operators: [...operators],
  };
}

export function columnsOf(expr: Expr): number[] {
  const columns = new Set(nodesOf(expr).flatMap(({ column }) => column ?? []));
  return [...columns].sort((a, b) => a - b);
}

function render(expr: Expr, syntax: SqlSyntax): string {
  const { kind, text } = expr;
  if (kind === "column" || expr.quoted) return syntax.quoteName(text);
  if (kind === "text") {
    const literal = syntax.quoteText(text);
    return expr.national && literal[0] === "'" ? `N${literal}` : literal;
  }
  if (kind === "number" || kind === "name") return text;
  // SQL Server has no boolean values.
  if (syntax.family === "sqlserver") {
    if (kind === "boolean") return text === "true" ? "(1 = 1)" : "(1 = 0)";
    if (kind === "is" && text === "true") {
      const condition = render(operandsOf(expr)[0], syntax);
      return `CASE WHEN ${condition} THEN 1 ELSE 0 END = ${expr.negated ? 0 : 1}`;
    }
  }
  return expr.parts
    .map((part, index) => {
      const gap = index === 0 || touch(expr.parts[index - 1], part) ? "" : " ";
      return gap + (typeof part === "string" ? part : render(part, syntax));
    })
    .join("");
}

function touch(before: Part, after: Part): boolean {
  if (typeof before === "string" && NO_SPACE_AFTER.has(before)) return true;
  if (typeof after !== "string") return false;
  return (
    NO_SPACE_BEFORE.has(after) || (after[0] === "(" && typeof before !== "string" && before.kind === "name")
  );
}

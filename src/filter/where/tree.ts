import type { SqlSyntax } from "../../model/source.ts";

export type Family = SqlSyntax["family"];

export type Kind =
  /** Its parts are its names until it is bound, when it gets `column` and its name as `text`. */
  | "column"
  /** The name of a type, function, field or collation. */
  | "name"
  | "number"
  | "text"
  | "null"
  | "boolean"
  | "and"
  | "or"
  | "not"
  /** Parentheses. */
  | "group"
  /** `text` is one of = <> < <= > >=. */
  | "compare"
  | "distinct"
  | "in"
  | "between"
  | "like"
  /** `text` is null, true, false or unknown. */
  | "is"
  /** `text` is the type, in lower case and without its size. Also a literal such as DATE '…'. */
  | "cast"
  | "call"
  /** `(value).name`, which PostgreSQL takes for a call if the value has no such field. */
  | "field"
  | "operator"
  /** AT TIME ZONE. */
  | "zone"
  /** Whatever else only the source understands. */
  | "other";

/**
 * A node keeps its parts in the order in which they were written, and no parentheses are added or
 * lost, so the source reads its SQL as it would have read the user's.
 */
export interface Expr {
  kind: Kind;
  /** A literal's value, or the name of the column, function, operator or type. */
  text: string;
  /** Strings are SQL's own keywords and punctuation. */
  parts: Part[];
  /** Where it was written, for `Condition.locate`. */
  at: number;
  /** NOT IN, NOT LIKE, IS NOT and so on. */
  negated?: boolean;
  quoted?: boolean;
  /** A string written N'…', which SQL Server compares as Unicode. */
  national?: boolean;
  /** A function's schema. */
  schema?: string;
  /** A position in `Table.columns`. */
  column?: number;
}

export type Part = string | Expr;

export function node(kind: Kind, text: string, at: number, parts: Part[] = []): Expr {
  return { kind, text, parts, at };
}

export function operandsOf(expr: Expr): Expr[] {
  return expr.parts.filter((part): part is Expr => typeof part !== "string" && part.kind !== "name");
}

export function mapOperands(expr: Expr, change: (operand: Expr) => Expr): Expr {
  const parts = expr.parts.map((part) =>
    typeof part === "string" || part.kind === "name" ? part : change(part),
  );
  return { ...expr, parts };
}

/** This node and all below it, parents first. */
export function nodesOf(expr: Expr, found: Expr[] = []): Expr[] {
  found.push(expr);
  for (const operand of operandsOf(expr)) nodesOf(operand, found);
  return found;
}

export function group(expr: Expr): Expr {
  return expr.kind === "group" ? expr : node("group", "", expr.at, ["(", expr, ")"]);
}

export function ungroup(expr: Expr): Expr {
  return expr.kind === "group" ? ungroup(operandsOf(expr)[0]) : expr;
}

/** Joins conditions, each in parentheses unless it is a single test. */
export function junction(kind: "and" | "or", terms: Expr[]): Expr {
  if (terms.length === 1) return terms[0];
  const parts = terms.flatMap((term) => [
    kind.toUpperCase(),
    ["and", "or", "other"].includes(term.kind) ? group(term) : term,
  ]);
  return node(kind, "", terms[0].at, parts.slice(1));
}

export function negation(expr: Expr): Expr {
  return node("not", "", expr.at, ["NOT", group(expr)]);
}

export function isNotTrue(expr: Expr): Expr {
  return { ...node("is", "true", expr.at, [group(expr), "IS", "NOT", "TRUE"]), negated: true };
}

/** A fault at a place in a condition. Whoever knows the condition makes a RowsiftError of it. */
export class FilterFault extends Error {
  constructor(
    readonly code: string,
    readonly at: number,
    readonly fact: string,
    readonly remedy: string,
  ) {
    super(fact);
  }
}

export function syntaxFault(at: number, fact: string, remedy = "Correct the filter."): FilterFault {
  return new FilterFault("FILTER_SYNTAX", at, fact, remedy);
}

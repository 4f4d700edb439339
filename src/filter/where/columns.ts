import type { Table } from "../../model/table.ts";
import { nearest } from "../nearest.ts";
import { type Expr, type Family, FilterFault, mapOperands, node } from "./tree.ts";

/** Gives each column in the expression its place in the table. */
export function bindColumns(expr: Expr, table: Table, family: Family): Expr {
  if (expr.kind !== "column") return mapOperands(expr, (operand) => bindColumns(operand, table, family));
  if (expr.column !== undefined) return expr;

  const ignoreCase = family !== "postgres";
  const fold = (name: string | undefined) => (ignoreCase ? name?.toLowerCase() : name);
  const qualifiers = expr.parts.slice(0, -1).map((part) => (typeof part === "string" ? part : part.text));
  const own = [table.name, table.schema];
  if (qualifiers.toReversed().some((qualifier, level) => fold(qualifier) !== fold(own[level]))) {
    const fact = `${qualifiers.join(".")} is not ${table.id}, and a filter reads only its own table.`;
    throw new FilterFault("FILTER_UNKNOWN_COLUMN", expr.at, fact, "Write the column's name alone.");
  }
  return columnNamed(expr.text, expr.at, table, ignoreCase);
}

/** The column of exactly this name, or else, if allowed, the only one that differs in case. */
export function columnNamed(
  name: string,
  at: number,
  table: Table,
  ignoreCase: boolean,
): Expr & { column: number } {
  const names = table.columns.map((column) => column.name);
  const exact = names.includes(name);
  const alike = exact ? [name] : names.filter((other) => other.toLowerCase() === name.toLowerCase());
  if (exact || (ignoreCase && alike.length === 1)) {
    return { ...node("column", alike[0], at), column: names.indexOf(alike[0]) };
  }

  let remedy = `Did you mean "${nearest(name, names)}"?`;
  if (alike.length > 1) remedy = `Write one of "${alike.join('", "')}" exactly.`;
  else if (alike.length === 1) remedy += " Write it so, in double quotes.";
  else if (/^[‘’“”]/.test(name)) remedy = "Write straight quotes, not curly ones.";
  throw new FilterFault("FILTER_UNKNOWN_COLUMN", at, `${table.id} has no column "${name}".`, remedy);
}

import type { SqlSyntax } from "../../model/source.ts";
import type { TableName } from "../../model/table.ts";

export function quoteName(name: string): string {
  return `[${name.replaceAll("]", "]]")}]`;
}

export function quoteTable({ schema, name }: TableName): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

export function quoteText(text: string): string {
  // An N makes a varchar column compare by other rules and lose its index, so ASCII goes without.
  const prefix = /\P{ASCII}/u.test(text) ? "N" : "";
  // Inside a literal, T-SQL drops a backslash and the line break that follows it.
  const pieces = text.split(/(?<=\\)(?=[\r\n])/).map((piece) => `${prefix}'${piece.replaceAll("'", "''")}'`);
  return pieces.length === 1 ? pieces[0] : `(${pieces.join(" + ")})`;
}

export const syntax: SqlSyntax = { family: "sqlserver", quoteName, quoteText };

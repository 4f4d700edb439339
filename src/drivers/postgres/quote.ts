import type { TableName } from "../../model/table.ts";

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function quoteTable({ schema, name }: TableName): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

/** Every session pins `standard_conforming_strings`, so a backslash needs no escape. */
export function quoteText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

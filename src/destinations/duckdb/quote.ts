import type { TableName } from "../../model/table.ts";

/** The file is attached under this name, so that its own name can never be mistaken for a schema's. */
export const CATALOGUE = "_rowsift_copy";

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function quoteTable({ schema, name }: TableName): string {
  return `${CATALOGUE}.${quoteName(schema)}.${quoteName(name)}`;
}

export function quoteText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

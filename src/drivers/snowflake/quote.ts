import type { TableName } from "../../model/table.ts";

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function quoteTable({ schema, name }: TableName): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

/** A backslash starts an escape in Snowflake's strings. */
export function quoteText(text: string): string {
  return `'${text.replaceAll("\\", "\\\\").replaceAll("'", "''")}'`;
}

/** A name from the config as Snowflake would read it: a plain one means its upper case. */
export function storedName(name: string): string {
  if (/^".+"$/s.test(name)) return name.slice(1, -1).replaceAll('""', '"');
  return /^[a-z_][\w$]*$/i.test(name) ? name.toUpperCase() : name;
}

export function quoteTyped(name: string): string {
  return quoteName(storedName(name));
}

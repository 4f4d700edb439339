import type { TableName } from "../../model/table.ts";

const ESCAPES: Record<string, string> = { "'": "''", "\\": "\\\\", "\0": "\\0" };

export function quoteName(name: string): string {
  return `\`${name.replaceAll("`", "``")}\``;
}

export function quoteTable({ schema, name }: TableName): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

/** For a session without NO_BACKSLASH_ESCAPES, as every `Connection` is. */
export function quoteText(text: string): string {
  return `'${text.replace(/['\\\0]/g, (character) => ESCAPES[character])}'`;
}

import { RE2JS, RE2JSException } from "re2js";
import type { TableName } from "../model/table.ts";
import { configError } from "./rule-set.ts";

const MAX_PATTERN_LENGTH = 10_000;
const MAX_PROGRAM_SIZE = 50_000;

/** Matches whole names, in time that is linear in their length. */
export interface Pattern {
  text: string;
  matches(name: string): boolean;
}

export interface TablePattern {
  /** Present if it names one table outright. */
  exact?: { schema?: string; name: string };
  matches(table: TableName, defaultSchema: string): boolean;
}

export function regexPattern(text: string, origin: string): Pattern {
  const tooLarge = () => configError(origin, "the pattern is too large.", "Split it into several.");
  if (text.length > MAX_PATTERN_LENGTH) throw tooLarge();
  try {
    // Editors spell an accent in two ways, and an exclusion must not depend on which.
    const regex = RE2JS.compile(text.normalize(), RE2JS.DOTALL);
    if (regex.programSize() > MAX_PROGRAM_SIZE) throw tooLarge();
    return { text, matches: (name) => regex.testExact(name.normalize()) };
  } catch (error) {
    if (!(error instanceof RE2JSException)) throw error;
    throw configError(
      origin,
      `the regular expression is not valid (${error.message}).`,
      "Use RE2 syntax: .* for any text, and no look-around or back-reference.",
    );
  }
}

export function literalPattern(text: string): Pattern {
  return { text, matches: (name) => name === text };
}

interface NamePart {
  text: string;
  quoted: boolean;
}

const PART = '("(?:[^"]|"")+"|[^."]+)';
const QUALIFIED = new RegExp(`^(?:${PART}\\.)?${PART}$`);

/** Splits `table` or `schema.table`. A part in double quotes may hold any character. */
export function splitTableName(text: string, origin: string): { schema?: NamePart; name: NamePart } {
  const match = QUALIFIED.exec(text);
  if (!match) {
    throw configError(
      origin,
      `"${text}" is not a table name.`,
      "Write table or schema.table, with double quotes around a part that holds a dot. A regular expression goes between slashes.",
    );
  }
  const part = (written: string): NamePart =>
    written.startsWith('"')
      ? { text: written.slice(1, -1).replaceAll('""', '"'), quoted: true }
      : { text: written, quoted: false };
  return { schema: match[1] === undefined ? undefined : part(match[1]), name: part(match[2]) };
}

/** The regular expression for a glob with `*` and `?`. */
export function globToRegex(glob: string): string {
  return glob.replace(/[*?]|[^*?]+/g, (piece) => {
    if (piece === "*") return ".*";
    return piece === "?" ? "." : RE2JS.quote(piece);
  });
}

/** Reads a name, a glob or a `/regex/`. */
export function tablePattern(text: string, origin: string): TablePattern {
  if (/^\/.+\/$/s.test(text)) {
    const regex = regexPattern(text.slice(1, -1), origin);
    return {
      matches: ({ schema, name }, defaultSchema) =>
        regex.matches(`${schema}.${name}`) || (schema === defaultSchema && regex.matches(name)),
    };
  }
  const parts = splitTableName(text, origin);
  const isGlob = (part?: NamePart) => part !== undefined && !part.quoted && /[*?]/.test(part.text);
  const compile = (part: NamePart) =>
    isGlob(part) ? regexPattern(globToRegex(part.text), origin) : literalPattern(part.text);
  const schema = parts.schema && compile(parts.schema);
  const name = compile(parts.name);
  const outright = !isGlob(parts.schema) && !isGlob(parts.name);
  return {
    exact: outright ? { schema: parts.schema?.text, name: parts.name.text } : undefined,
    matches: (table, defaultSchema) =>
      name.matches(table.name) && (schema ? schema.matches(table.schema) : table.schema === defaultSchema),
  };
}

/** Finds the rules for a table without trying each of thousands of exact names. */
export class PatternIndex<Rule extends { pattern: TablePattern }> {
  private readonly patterns: Rule[];
  private readonly byName: Map<string, Rule[]>;

  constructor(rules: Rule[]) {
    this.patterns = rules.filter(({ pattern }) => !pattern.exact);
    this.byName = grouped(rules, ({ pattern }) => (pattern.exact ? [pattern.exact.name] : []));
  }

  /** Least specific first: patterns, then exact names, each as they were written. */
  matching(table: TableName, defaultSchema: string): Rule[] {
    const candidates = [...this.patterns, ...(this.byName.get(table.name) ?? [])];
    return candidates.filter(({ pattern }) => pattern.matches(table, defaultSchema));
  }
}

export function grouped<Item>(items: Item[], keysOf: (item: Item) => string[]): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    for (const key of keysOf(item)) {
      const group = groups.get(key) ?? [];
      groups.set(key, group);
      group.push(item);
    }
  }
  return groups;
}

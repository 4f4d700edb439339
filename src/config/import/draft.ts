import { randomUUID } from "node:crypto";
import { RowsiftError } from "../../model/errors.ts";
import type { ConfigFile, TableOptions } from "../schema.ts";

// No imported text can hold this mark, so none can make the config read the environment.
const MARK = randomUUID();
const VARIABLE = new RegExp(`${MARK}<(\\w+)>`, "g");

/** Stands for `${name}` until the config is written, when other tools' own `${` is escaped. */
export function variable(name: string): string {
  return `${MARK}<${name}>`;
}

/** One part of a table's name, safe from being read as a glob or as two parts. */
export function namePart(name: string): string {
  return /[."*?/]/.test(name) ? `"${name.replaceAll('"', '""')}"` : name;
}

export function qualified(schema: string, table: string): string {
  return `${namePart(schema)}.${namePart(table)}`;
}

export function commaList(text: string): string[] {
  return text.split(/[,\n]/).flatMap((item) => item.trim() || []);
}

/** A config that is being put together from another tool's settings. */
export class Draft {
  readonly top: Partial<Omit<ConfigFile, "tables" | "defaults">> = {};
  readonly defaults: TableOptions = {};
  readonly tables = new Map<string, TableOptions>();
  /** What the user should know: these become comments. */
  readonly notes: string[] = [];
  private readonly refusals: string[] = [];

  /** Records a setting that cannot be carried over. All are reported together. */
  refuse(origin: string, setting: string, reason: string): void {
    this.refusals.push(`${origin}: ${setting} cannot be carried over: ${reason}.`);
  }

  /** Adds options to an entry of `tables`, which selects its tables too. */
  add(key: string, options: TableOptions = {}): void {
    this.tables.set(key, merged(this.tables.get(key) ?? {}, options));
  }

  addDefaults(options: TableOptions): void {
    Object.assign(this.defaults, merged(this.defaults, options));
  }

  /** The config as plain data, with the names of the environment variables that it reads. */
  finish(): { config: Record<string, unknown>; variables: string[] } {
    if (this.refusals.length > 0) {
      throw new RowsiftError({
        code: "IMPORT_UNSUPPORTED",
        cause: this.refusals.join("\n"),
        remedy: "Change or remove each such setting in a copy of the file, and import that.",
        usage: true,
      });
    }
    const { source = variable("SOURCE_URL"), destination = variable("DESTINATION_URL"), ...rest } = this.top;
    const defaults = Object.keys(this.defaults).length > 0 ? this.defaults : undefined;
    const whole = { source, destination, ...rest, defaults, tables: Object.fromEntries(this.tables) };
    const variables = new Set<string>();
    const spell = (text: string) =>
      text.replace(/\$\{[^{}]*\}/g, "$$$&").replace(VARIABLE, (_, name) => {
        variables.add(name);
        return `\${${name}}`;
      });
    const json = JSON.stringify(whole, (_, value) => (typeof value === "string" ? spell(value) : value));
    return { config: JSON.parse(json), variables: [...variables] };
  }
}

function merged(old: TableOptions, added: TableOptions): TableOptions {
  const options = { ...old, ...added };
  if (old.rename && added.rename) options.rename = { ...old.rename, ...added.rename };
  if (old.columns?.exclude && added.columns?.exclude) {
    options.columns = { exclude: [...new Set([...old.columns.exclude, ...added.columns.exclude])] };
  }
  return options;
}

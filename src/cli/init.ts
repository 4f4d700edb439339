import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { withEnvironment } from "../config/environment.ts";
import { configOf } from "../config/load.ts";
import type { Locate } from "../filter/validate.ts";
import { RowsiftError } from "../model/errors.ts";
import type { CatalogueEntry } from "../model/source.ts";
import type { TableName } from "../model/table.ts";
import { loadSource } from "./connectors.ts";
import { createLog } from "./log.ts";
import { CONFIG_FILE, type Options } from "./options.ts";
import { print, printable, printJson, save } from "./output.ts";

const SCHEMA_FILE = fileURLToPath(new URL("../../rowsift.schema.json", import.meta.url));
const COMMENT_WIDTH = 80;

export async function initCommand(url: string, options: Options & { force?: boolean }): Promise<number> {
  const file = options.config ?? CONFIG_FILE;
  if (existsSync(file) && !options.force) {
    throw new RowsiftError({
      code: "CONFIG_EXISTS",
      cause: `${file} exists already.`,
      remedy: "Name another file with -c, or replace it with --force.",
      usage: true,
    });
  }
  const { entries, faults } = await readTables(url, options);
  const variables: string[] = [];
  const database = /\/(\w+)(?:\?|$)/.exec(url.replace(/^\w+:\/\/(?:.*@)?/, ""))?.[1] ?? "copy";
  // DuckDB's own client names a database after its file, and would confuse it with a schema of that name.
  const copy = `duckdb:${database}${entries.some(({ table }) => table.schema === database) ? "_copy" : ""}.duckdb`;
  const ends = {
    source: withoutSecrets(url, "SOURCE", variables),
    destination: withoutSecrets(options.to ?? copy, "DESTINATION", variables),
  };
  save(
    file,
    `# yaml-language-server: $schema=${SCHEMA_FILE}
${stringify(ends, { lineWidth: 0 })}
# A table is copied whole, unless lines like these stand under it:
#   where: region = 'eu' and amount > 0
#   columns: { exclude: [ssn] }
#   mask: { email: redact }
tables:
${entries.map(entryLine).join("\n")}

# merge: { every: 15m }     # continuously, unless this is set
# monitor: { port: 9464 }   # the dashboard, /metrics and /healthz
`,
  );

  const tables = entries.filter((entry) => !obstacle(entry)).map(({ table }) => table.id);
  if (options.json) {
    printJson({ file, tables, variables, problems: faults });
    return 0;
  }
  const leftOut = entries.length - tables.length;
  print(
    `Wrote ${file} with ${tables.length} table${tables.length === 1 ? "" : "s"}${leftOut > 0 ? `, and ${leftOut} commented out` : ""}.`,
  );
  if (variables.length > 0) print(`It holds no password: export ${variables.join(" and ")}.`);
  for (const { cause } of faults) print(printable(cause));
  print(`Add your filters, then run \`rowsift check${options.config ? ` -c ${file}` : ""}\`.`);
  return 0;
}

async function readTables(url: string, options: Options) {
  const locate: Locate = ([key]) => (key === "source" ? "init" : key === "destination" ? "--to" : "--table");
  const ends = withEnvironment({ source: url, destination: options.to ?? "duckdb:copy.duckdb" }, locate);
  const config = configOf({ ...(ends as object), tables: options.table ?? ["*.*"] }, process.cwd(), locate);
  const faults: RowsiftError[] = [];
  const source = (await loadSource(config, createLog(options)))(new AbortController().signal, (fault) =>
    faults.push(fault),
  );
  // MySQL lists the tables of every database on the server.
  const elsewhere = ({ schema }: TableName, defaultSchema: string) =>
    !options.table && source.syntax.family === "mysql" && defaultSchema !== "" && schema !== defaultSchema;
  const { entries, names, defaultSchema } = await source
    .inspect((name, schema) => !elsewhere(name, schema) && config.rules.selects(name, schema))
    .finally(() => source.close());
  if (options.table) config.rules.checkNames(names, defaultSchema);
  if (entries.length > 0) return { entries, faults };
  throw new RowsiftError({
    code: "NO_TABLES",
    cause: `The source has no table that this user can see${options.table ? " and --table selects" : ""}.`,
    remedy: "Check the database's name at the end of the URL, and the user's grants.",
  });
}

/** Puts a variable in place of each secret, and adds its name to `variables`. */
function withoutSecrets(url: string, side: string, variables: string[]): string {
  const hide = (before: string, secret: string, kind: string) => {
    if (/^(\$\{\w+\})?$/.test(secret)) return before + secret;
    const name = `${side}_${kind.toUpperCase().replace(/\W/g, "_")}`;
    variables.push(name);
    return `${before}\${${name}}`;
  };
  return url
    .replace(/^(\w+:\/\/[^:/?#]*:)([^?#]*)(?=@)/, (_, before, secret) => hide(before, secret, "password"))
    .replace(
      /([?&;]([^=&;]*(?:password|passphrase|secret|token|pwd))=)([^&]*)/gi,
      (_, before, kind, secret) => hide(before, secret, kind),
    );
}

function entryLine(entry: CatalogueEntry): string {
  const { table } = entry;
  const name = [table.schema, table.name]
    .map((part) => (/[."*?/]/.test(part) ? `"${part.replaceAll('"', '""')}"` : part))
    .join(".");
  const key = /^[\p{L}\p{N}_.]+$/u.test(name) && /^\D/.test(name) ? name : JSON.stringify(name);
  const reason = obstacle(entry);
  if (reason) return `  # ${key}: ${entry.problem ? "" : "{ no_key: append } "} # ${printable(reason)}`;
  const columns = printable(table.columns.map((column) => column.name).join(", "));
  return `  ${key}:  # ${columns.length > COMMENT_WIDTH ? `${columns.slice(0, COMMENT_WIDTH).replace(/[^ ]*$/, "")}...` : columns}`;
}

/** Why a table is left out. One that lacks only a grant stays, so that `check --sql` covers it. */
function obstacle({ table, problem }: CatalogueEntry): string | undefined {
  if (problem && !problem.sql?.length) return problem.cause;
  return table.oldRows === "none" ? "It has no key, so only its inserts can be copied." : undefined;
}

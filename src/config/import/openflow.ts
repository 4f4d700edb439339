import { z } from "zod";
import { columnFilterSchema } from "../../filter/columns/openflow.ts";
import { tablePattern } from "../../filter/patterns.ts";
import { configError } from "../../filter/rule-set.ts";
import { type Locate, validated } from "../../filter/validate.ts";
import { Draft, namePart, qualified } from "./draft.ts";
import {
  type Connection,
  importDestination,
  importSource,
  readConnection,
  sourceParameter,
} from "./openflow-endpoints.ts";
import { type Parameter, Parameters } from "./openflow-parameters.ts";

const TUNING = new RegExp(
  `${sourceParameter("(?:(?:jdbc )?driver|query interval|read timeout)").source}|concurrent .*quer.*|iceberg version|re-read tables in state`,
);
const keysSchema = z.array(
  z.strictObject({
    database: z.string().optional(),
    schema: z.string(),
    table: z.string(),
    logicalKey: z.array(z.string()).min(1),
  }),
);

export function importOpenflow(value: unknown, locate: Locate): Draft {
  const draft = new Draft();
  const parameters = new Parameters(draft, value, locate);
  const connection = readConnection(parameters);
  importTables(parameters, connection);
  importSource(parameters, connection);
  importDestination(parameters);
  importSchemaPattern(parameters, connection);
  importKeys(parameters);
  importBehaviour(parameters, connection);

  const filter = parameters.json(/(?:column )?filter json/);
  const entries = filter ? validated(columnFilterSchema, filter.value, () => filter.origin) : [];
  if (entries.length > 0) draft.top.column_filter = entries;
  // Openflow takes up a new column that matches, where rowsift would leave it out.
  if (entries.some(({ includedPattern }) => includedPattern)) draft.defaults.new_columns = "add";

  const tuning = parameters.takeAll(TUNING).map(({ name }) => name);
  if (tuning.length > 0)
    draft.notes.push(`These do not bear on the data, and have no use here: ${tuning.join(", ")}.`);
  for (const parameter of parameters.takeAll(/.*/))
    parameters.refuse(parameter, "rowsift has no such setting");
  return draft;
}

function importTables(parameters: Parameters, connection?: Connection): void {
  const { draft } = parameters;
  /** SQL Server's paths start with a database, and a pipeline reads one. */
  const claim = (parameter: Parameter, database: string) => {
    if (connection?.family !== "sqlserver") {
      parameters.refuse(parameter, "a name of three parts needs a SQL Server connection URL");
      return;
    }
    connection.database ??= database;
    if (connection.database !== database) parameters.refuse(parameter, "a config reads one database");
  };
  const names = (parameter?: Parameter) =>
    (parameter?.text.match(/(?:"[^"]*"|[^,\n])+/g) ?? []).flatMap((written) => {
      if (!parameter || written.trim() === "") return [];
      const parts = (written.trim().match(/"(?:[^"]|"")+"|[^.]+/g) ?? []).map((part) =>
        /^".+"$/.test(part) ? part.slice(1, -1).replaceAll('""', '"') : part,
      );
      if (parts.length === 3) claim(parameter, parts[0]);
      else if (parts.length !== 2) parameters.refuse(parameter, `"${written.trim()}" is not schema.table`);
      return [parts.slice(-2).map(namePart).join(".")];
    });

  for (const name of names(parameters.take(/included table names/))) draft.add(name);
  const regex = parameters.take(/included table regex|included source table pattern/);
  if (regex && connection?.family === "sqlserver") {
    const [, database, rest] = /^\^?(\w+)\\?\.([^|*+?][^|]*)$/.exec(regex.text) ?? [];
    if (database) claim(regex, database);
    else parameters.refuse(regex, "it must start with one database's name, and hold no |");
    draft.add(`/${rest}/`);
  } else if (regex) {
    draft.add(`/${regex.text}/`);
  }
  const excluded = names(parameters.take(/re-snapshot table exclusions/));
  if (excluded.length > 0) draft.top.exclude_tables = excluded;
}

function importSchemaPattern(parameters: Parameters, connection?: Connection): void {
  const pattern = parameters.take(/destination schema pattern/);
  const database = connection?.family === "mysql" ? "{schema}" : connection?.database;
  const variables = new Map([
    ["source.database.name", database],
    ["source.schema.name", "{schema}"],
    ["source.table.name", "{table}"],
  ]);
  const usual = connection?.family === "sqlserver" ? `${database}_{schema}` : "{schema}";
  const schema =
    pattern?.text.replace(/\$\{([^}]*)\}/g, (written, name) => {
      const value = variables.get(name);
      if (!value) parameters.refuse(pattern, `the value of ${written} is not known`);
      return value ?? "";
    }) ?? usual;
  if (schema !== "{schema}") parameters.draft.defaults.as = `${namePart(schema)}.{table}`;
}

function importKeys(parameters: Parameters): void {
  const { draft } = parameters;
  const keys = parameters.json(/table key configuration json/);
  if (!keys) return;
  const selections = [...draft.tables.keys()].map((key) => tablePattern(key, keys.origin));
  const seen = new Set<string>();
  for (const { schema, table, logicalKey } of validated(keysSchema, keys.value, () => keys.origin)) {
    const name = qualified(schema, table);
    if (seen.has(name)) throw configError(keys.origin, `${name} has two keys.`, "Keep one.");
    seen.add(name);
    // An entry of `tables` would select the table, which a key alone does not in Openflow.
    if (selections.some((pattern) => pattern.matches({ schema, name: table }, "")))
      draft.add(name, { key: logicalKey });
    else draft.notes.push(`The key of ${name} is left out: that table is not included.`);
  }
}

function importBehaviour(parameters: Parameters, connection?: Connection): void {
  const { top, defaults } = parameters.draft;
  const resolution = parameters.choice(/object identifier resolution/, [
    "CASE_SENSITIVE",
    "CASE_INSENSITIVE",
  ]);
  top.identifiers = resolution === "CASE_INSENSITIVE" ? "upper" : "preserve";
  const schedule = parameters.take(/merge task schedule cron/)?.text;
  if (schedule) top.merge = { schedule, timezone: "UTC" };
  top.deletes = "soft";
  top.metadata_columns = {
    inserted_at: "_SNOWFLAKE_INSERTED_AT",
    updated_at: "_SNOWFLAKE_UPDATED_AT",
    deleted: "_SNOWFLAKE_DELETED",
  };
  defaults.truncate = "ignore";
  if (connection?.family === "postgres") defaults.no_key = "append";
  if (parameters.choice(/ingestion type/, ["full", "incremental"]) === "incremental") defaults.load = false;
  if (parameters.choice(/oversized value strategy/, ["Fail Table", "Set Null"]) === "Set Null") {
    defaults.unrepresentable = "null";
  }
  parameters.choice(/error handling strategy/, ["Fail Table"]);
  parameters.choice(/table storage format/, ["STANDARD"]);
  parameters.choice(/starting (?:binlog|cdc|change tracking) position/, ["Latest"]);
}

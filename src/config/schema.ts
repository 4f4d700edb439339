import { z } from "zod";
import { columnFilterSchema } from "../filter/columns/openflow.ts";

// The file's scalars all arrive as text, so that a secret or a name such as 007 stays as written.
// The other alternatives here serve editors, which read the same file with YAML's usual types.
const text = z.string().min(1);
const flag = z.union([
  z.boolean(),
  z.stringbool({ truthy: ["true", "yes", "on"], falsy: ["false", "no", "off"] }),
]);
const names = z.union([z.array(text), text.transform((name) => [name])]);
const someNames = z.union([z.array(text).min(1), text.transform((name) => [name])]);
const duration = z.union([text, z.literal(0).transform(String)]);
const operation = z.enum(["insert", "update", "delete"]);
const deletes = z.enum(["hard", "soft"]);
const ruleFile = z.union([text, z.strictObject({ file: text, encoding: text.optional() })]);

const endpoint = z.union([
  text,
  z
    .strictObject({
      publication: text,
      slot: text,
      private_key_file: text,
      private_key_passphrase: text,
      warehouse: text,
      role: text,
      state_schema: text,
      sslmode: z.enum(["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]),
      sslrootcert: text,
      sslcert: text,
      sslkey: text,
    })
    .partial()
    .extend({ url: text }),
]);

const tableOptions = z
  .strictObject({
    where: z.union([text, z.boolean().transform(String)]).describe("SQL. A match keeps the row."),
    columns: z
      .strictObject({ include: someNames, include_pattern: text, exclude: names, exclude_pattern: text })
      .partial(),
    mask: z.record(z.string(), z.enum(["hash", "redact", "nullify"])),
    as: text.describe("The destination's name for the table. May hold {schema} and {table}."),
    rename: z.record(z.string(), text),
    types: z.record(z.string(), text),
    deletes,
    if_exists: z.enum(["fail", "adopt", "replace"]),
    key: someNames,
    no_key: z.enum(["stop", "append"]),
    new_columns: z.enum(["add", "ignore", "stop"]),
    dropped_columns: z.enum(["keep", "drop"]),
    truncate: z.enum(["apply", "ignore"]),
    operations: z.union([z.array(operation).min(1), operation.transform((one) => [one])]),
    unrepresentable: z.union([z.enum(["stop", "null"]), z.null().transform(() => "null" as const)]),
    load: flag,
  })
  .partial();

const PORT_RANGE = "Write a port from 0 to 65535.";
const port = z
  .union([z.number(), z.string().transform((digits) => (/^\d+$/.test(digits) ? Number(digits) : -1))])
  .pipe(z.number().min(0, PORT_RANGE).max(65535, PORT_RANGE));

export const configSchema = z.strictObject({
  name: text.default("default").describe("Tells pipelines apart in one destination."),
  source: endpoint,
  destination: endpoint,
  tables: z
    .union([z.record(z.string(), tableOptions.nullable()), z.array(text)])
    .describe("Names, globs or /regexes/, each with its options."),
  exclude_tables: names.nullish(),
  defaults: tableOptions.nullish().describe("Options for every table."),
  require_filter: flag.default(false),
  skip_rules: ruleFile.optional().describe("A KFS rule file. A match drops the row."),
  column_filter: z
    .union([...ruleFile.options, columnFilterSchema])
    .optional()
    .describe("An Openflow column filter: its file, or its entries."),
  mask_key: text.optional().describe("The secret of the hash mask."),
  identifiers: z.enum(["preserve", "upper", "lower"]).optional(),
  deletes: deletes.optional(),
  merge: z
    .union([
      z.literal("continuously"),
      z.strictObject({ every: text, schedule: text, timezone: text }).partial(),
    ])
    .default("continuously"),
  journal: z.strictObject({ retain: duration }).optional(),
  metadata_columns: z
    .strictObject({ inserted_at: text, updated_at: text, deleted: text })
    .partial()
    .optional(),
  on_log_gap: z.enum(["stop", "resync"]).default("stop"),
  monitor: z
    .union([
      z.literal(["off", "false", false]).transform(() => undefined),
      z.strictObject({ port, host: text.default("127.0.0.1"), token: text.optional() }),
    ])
    .optional(),
});

/** A config as it is written. */
export type ConfigFile = z.input<typeof configSchema>;
export type Settings = z.output<typeof configSchema>;
export type TableOptions = z.output<typeof tableOptions>;

/** For editors that complete and check YAML. */
export function configJsonSchema(): object {
  return z.toJSONSchema(configSchema, { io: "input" });
}

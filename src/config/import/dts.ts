import { z } from "zod";
import type { Operation } from "../../filter/plan.ts";
import { type Locate, type Path, validated } from "../../filter/validate.ts";
import type { TableOptions } from "../schema.ts";
import { commaList, Draft, namePart, qualified } from "./draft.ts";

const OPERATIONS = new Map<string, Operation>([
  ["i", "insert"],
  ["u", "update"],
  ["d", "delete"],
]);
const DDL = ["ct", "at", "dt", "rt", "tt"];

const text = z
  .string()
  .trim()
  .nullish()
  .transform((value) => value ?? undefined);
const common = {
  name: text,
  all: z.union([z.boolean(), z.stringbool()]).optional(),
  dml_op: text,
  ddl_op: text,
};
const tableSchema = z.strictObject({
  ...common,
  filter: text,
  column: z.record(z.string(), z.strictObject({ name: text })).optional(),
});
const listSchema = z.record(
  z.string(),
  z.strictObject({ ...common, Table: z.record(z.string(), tableSchema).optional() }),
);
type Listed = z.output<typeof tableSchema>;

/** Reads a DTS object list. Its databases are rowsift's schemas. */
export function importDts(value: unknown, locate: Locate): Draft {
  const draft = new Draft();
  for (const [schema, database] of Object.entries(validated(listSchema, value, locate))) {
    const at = (...path: Path) => locate([schema, ...path]);
    const tables = Object.entries(database.Table ?? {});
    const newSchema = database.name || schema;
    const inherited = statementOptions(draft, database, at);
    if (database.all) {
      const as = newSchema === schema ? undefined : `${namePart(newSchema)}.{table}`;
      draft.add(`${namePart(schema)}.*`, { as, ...inherited });
      if (database.ddl_op && !commaList(database.ddl_op.toLowerCase()).includes("ct")) {
        draft.refuse(at("ddl_op"), "ddl_op without ct", "new tables that match a pattern always join");
      }
    } else if (tables.length === 0) {
      draft.refuse(at(), `"${schema}"`, "it lists no table, and all is not true");
    }

    for (const [name, table] of tables) {
      const inTable = (...path: Path) => at("Table", name, ...path);
      const newName = table.name || name;
      draft.add(qualified(schema, name), {
        where: table.filter || undefined,
        as: newSchema === schema && newName === name ? undefined : qualified(newSchema, newName),
        ...columnOptions(draft, table, inTable),
        ...inherited,
        ...statementOptions(draft, table, inTable),
      });
    }
  }
  return draft;
}

function columnOptions(
  draft: Draft,
  { all, column = {} }: Listed,
  at: (key: string) => string,
): TableOptions {
  const columns = Object.entries(column);
  if (all === false && columns.length === 0)
    draft.refuse(at("all"), "all: false", "the table lists no column");
  const renames = columns.flatMap(([old, { name }]) => (name && name !== old ? [[old, name]] : []));
  return {
    columns: all || columns.length === 0 ? undefined : { include: Object.keys(column) },
    rename: renames.length > 0 ? Object.fromEntries(renames) : undefined,
  };
}

function statementOptions(
  draft: Draft,
  { dml_op, ddl_op }: Pick<Listed, "dml_op" | "ddl_op">,
  at: (key: string) => string,
): TableOptions {
  const options: TableOptions = {};
  const codes = (key: string, list: string, known: string[]) => {
    const listed = commaList(list.toLowerCase());
    for (const code of listed.filter((each) => !known.includes(each))) {
      draft.refuse(at(key), `"${code}" in ${key}`, `rowsift knows ${known.join(", ")}`);
    }
    return listed.length > 0 ? listed : known;
  };
  if (dml_op !== undefined) {
    const listed = codes("dml_op", dml_op, [...OPERATIONS.keys()]);
    options.operations = [...OPERATIONS].filter(([code]) => listed.includes(code)).map(([, name]) => name);
  }
  if (ddl_op !== undefined) {
    const listed = ddl_op.trim().toLowerCase() === "none" ? [] : codes("ddl_op", ddl_op, DDL);
    options.truncate = listed.includes("tt") ? "apply" : "ignore";
    if (!listed.includes("at")) options.new_columns = "ignore";
    if (listed.includes("dt") || listed.includes("rt")) {
      draft.notes.push("ddl_op dt and rt: a table that is dropped or renamed stops, and its copy stays.");
    }
  }
  return options;
}

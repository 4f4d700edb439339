import { CsvError, parse } from "csv-parse/sync";
import { z } from "zod";
import { readLenientJson, readText } from "../../filter/lenient-json.ts";
import type { Operation } from "../../filter/plan.ts";
import { configError } from "../../filter/rule-set.ts";
import { type Path, validated } from "../../filter/validate.ts";
import { commaList, type Draft, namePart } from "./draft.ts";
import type { Reach, Scope } from "./flysync-scope.ts";

export interface Definitions {
  draft: Draft;
  scope: Scope;
  file: string;
  encoding?: string;
}

function readJson<Schema extends z.ZodType>(schema: Schema, { file, encoding }: Definitions) {
  const { value, lineOf } = readLenientJson(file, encoding);
  const locate = (path: Path) => `${file}:${lineOf(path)}`;
  return { value: validated(schema, value, locate), locate };
}

/** FlySync takes `*` for a whole name only, so a rule with one inside a name has never applied. */
function reachOf(schema: string, table: string, origin: string): Reach {
  const odd = [schema, table].find((part) => part !== "*" && /[*?]/.test(part));
  if (odd)
    throw configError(origin, `"${odd}" mixes a name and a wildcard.`, "Write a whole name, or * alone.");
  return [schema, table];
}

const name = z.string().min(1);

export function importDropColumn(definitions: Definitions): void {
  const schema = z.array(z.strictObject({ schema: name, table: name, columns: z.array(name) }));
  const { value, locate } = readJson(schema, definitions);
  for (const [index, { schema, table, columns }] of value.entries()) {
    if (columns.length === 0) continue;
    definitions.scope.apply(reachOf(schema, table, locate([index])), { columns: { exclude: columns } });
  }
}

const OPERATIONS: Operation[] = ["insert", "update", "delete"];

export function importSkipByType(definitions: Definitions): void {
  const { draft, scope } = definitions;
  const list = z.union([z.string(), z.array(z.string())]);
  const { value, locate } = readJson(z.record(z.string(), z.record(z.string(), list)), definitions);
  const rules = Object.entries(value).flatMap(([schema, tables]) =>
    Object.entries(tables).map(([table, skipped]) => {
      const origin = locate([schema, table]);
      return {
        origin,
        reach: reachOf(schema, table, origin),
        skipped: commaList(String(skipped).toLowerCase()),
      };
    }),
  );
  for (const [place, { origin, reach, skipped }] of rules.entries()) {
    const odd = skipped.find((word) => word !== "*" && !OPERATIONS.includes(word as Operation));
    if (odd) throw configError(origin, `"${odd}" is not an operation.`, "Write INSERT, UPDATE or DELETE.");
    // The last rule that matches wins, even over a more exact one.
    const covers = (later: Reach) => later.every((part, at) => part === "*" || part === reach[at]);
    if (rules.some((later, at) => at > place && covers(later.reach))) continue;
    const operations = OPERATIONS.filter(
      (operation) => !skipped.includes(operation) && !skipped.includes("*"),
    );
    if (operations.length > 0) scope.apply(reach, { operations });
    else
      draft.refuse(origin, `skipping every operation of ${reach.join(".")}`, "ignore the table in replicate");
  }
}

interface Renaming {
  reach: Reach;
  column: string;
  /** The new schema, table and column. Absent where the name stays. */
  to: (string | undefined)[];
  origin: string;
}

function readRenamings({ file, encoding }: Definitions): Renaming[] {
  const remedy = "Write six fields between commas: the old schema, table and column, then the new ones.";
  const renamings: Renaming[] = [];
  try {
    parse(readText(file, encoding), {
      comment: "#",
      comment_no_infix: true,
      trim: true,
      record_delimiter: ["\r\n", "\n", "\r"],
      relax_column_count: true,
      skip_records_with_empty_values: true,
      on_record(written: string[], { lines }) {
        const origin = `${file}:${lines}`;
        // A name may hold a #, so a remark at the end needs a space before it.
        const remark = written.findIndex((field) => /\s#/.test(field));
        const fields = (remark < 0 ? written : written.slice(0, remark + 1)).map((field) =>
          field.split(/\s#/)[0].trim(),
        );
        if (fields.findLastIndex(Boolean) !== 5 || !fields.slice(0, 6).every(Boolean)) {
          throw configError(origin, "this line does not have six fields.", remedy);
        }
        const [schema, table, column, ...to] = fields.slice(0, 6);
        if (to.includes("*")) throw configError(origin, "* is not a new name.", "Write - to keep a name.");
        const reach = reachOf(schema, table, origin);
        renamings.push({ reach, column, to: to.map((part) => (part === "-" ? undefined : part)), origin });
        return null;
      },
    });
  } catch (error) {
    if (error instanceof CsvError) throw configError(`${file}:${error.lines}`, "this is not CSV.", remedy);
    throw error;
  }
  return renamings;
}

export function importRename(definitions: Definitions): void {
  const { draft, scope } = definitions;
  // Weakest first: *.*, *.table, schema.*, schema.table.
  const rank = ({ reach }: Renaming) => (reach[0] === "*" ? 0 : 2) + (reach[1] === "*" ? 0 : 1);
  const renamings = readRenamings(definitions).sort((a, b) => rank(a) - rank(b));
  if (renamings.length === 0) draft.notes.push(`${definitions.file} renames nothing.`);
  const as = (schema?: string, table?: string) => ({
    as: `${schema ? namePart(schema) : "{schema}"}.${table ? namePart(table) : "{table}"}`,
  });
  const inAnySchema = renamings.filter((renaming) => renaming.column === "*" && rank(renaming) === 1);

  for (const { reach, column, to, origin } of renamings) {
    const [schema, table, newColumn] = to;
    if (column !== "*") {
      scope.apply(reach, { rename: { [column]: newColumn ?? column } });
      if (schema || table) draft.notes.push(`${origin}: a line for a column renames only that column.`);
    } else if (newColumn || (schema && reach[0] === "*") || (table && reach[1] === "*")) {
      draft.refuse(origin, "this line of rename", "it gives one new name to whatever * matches");
    } else {
      scope.apply(reach, as(schema, table));
      if (reach[0] === "*" || reach[1] !== "*") continue;
      // A table that is renamed in any schema keeps its new name in one that moves.
      for (const other of inAnySchema) scope.apply([reach[0], other.reach[1]], as(schema, other.to[1]), true);
    }
  }
}

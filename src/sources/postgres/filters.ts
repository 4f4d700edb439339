import { sqlState } from "../../drivers/postgres/errors.ts";
import type { Pool } from "../../drivers/postgres/pool.ts";
import { quoteName } from "../../drivers/postgres/quote.ts";
import { type Batch, cellAt } from "../../model/batch.ts";
import { RowsiftError } from "../../model/errors.ts";
import type { SqlFilter, Table } from "../../model/table.ts";
import { fingerprintOf } from "./definition.ts";

/** The server marks these stable only because they read settings, which every session pins or shares. */
const SETTING_BOUND =
  /^(concat|concat_ws|format|array_to_string|to_char|to_date|to_number|to_jsonb?|jsonb?_build_(array|object)|convert_(to|from)|pg_typeof)$/;

export async function checkFilter(pool: Pool, table: Table, filter: SqlFilter): Promise<void> {
  const refusal = (code: string, cause: string, remedy: string) =>
    new RowsiftError({ code, scope: { table: table.id }, cause, remedy, usage: true });
  for (const { schema, name } of filter.functions) {
    const overloads = await pool.query<{ builtIn: boolean; immutable: boolean }>(
      `select n.nspname = 'pg_catalog' as "builtIn", p.provolatile = 'i' as immutable
       from pg_proc p join pg_namespace n on n.oid = p.pronamespace
       where p.proname = $1 and coalesce(n.nspname = $2, pg_function_is_visible(p.oid))`,
      [name, schema],
    );
    // A built-in with an immutable form has stable ones only for time zones. `age` reads the clock.
    const tame =
      SETTING_BOUND.test(name) || (name !== "age" && overloads.some((f) => f.builtIn && f.immutable));
    if (overloads.every(({ builtIn, immutable }) => immutable || (builtIn && tame))) continue;
    throw refusal(
      "FILTER_NOT_IMMUTABLE",
      `The filter on ${table.id} calls ${name}(), which is not immutable, so a row could leave the filter with no change in the log.`,
      "Compare with a fixed value, or keep the answer in a column and filter on that.",
    );
  }
  const [operator] = await pool.query<{ name: string }>(
    `select o.oprname as name from pg_operator o join pg_proc p on p.oid = o.oprcode
     where o.oprname = any($1::name[]) and p.provolatile = 'v' and pg_operator_is_visible(o.oid)`,
    [filter.operators],
  );
  if (operator) {
    throw refusal(
      "FILTER_NOT_IMMUTABLE",
      `The filter on ${table.id} uses the operator ${operator.name}, which has a volatile form in this database.`,
      "Call an immutable function instead.",
    );
  }
  // With no rows given, the server's words can quote nothing but the filter.
  await pool.query(evaluation(table, filter), [0, ...filter.columns.map(() => [])], (error) =>
    /^(42|22|0A|3F)/.test(sqlState(error) ?? "")
      ? refusal(
          "FILTER_INVALID",
          `The source rejects the filter on ${table.id}: ${(error as Error).message}.`,
          `Correct its "where".`,
        )
      : undefined,
  );
}

export async function evaluate(
  pool: Pool,
  table: Table,
  filter: SqlFilter,
  values: Batch,
): Promise<Uint8Array> {
  const columns = filter.columns.map((_, column) =>
    Array.from({ length: values.rows }, (_, row) => cellAt(values, row, column)),
  );
  const [{ answers }] = await pool.query<{ answers: string | null }>(
    evaluation(table, filter),
    [values.rows, ...columns],
    (error) => filterFailed(error, table),
  );
  return Uint8Array.from(answers ?? "", Number);
}

/** A row made the filter raise an error, such as a division by zero, or cannot be read at all. */
export function filterFailed(error: unknown, table: Table): RowsiftError | undefined {
  const state = sqlState(error);
  // Invalid text, a limit of the server's, or damaged data. None of them concerns the other tables.
  if (/^(22021|22P05|54|XX)/.test(state ?? "")) {
    return new RowsiftError({
      code: "READ_FAILED",
      scope: { table: table.id },
      cause: `The source could not read a row of ${table.id} (SQLSTATE ${state}).`,
      remedy: "The server's log has the reason. Mend the row, or exclude the column.",
    });
  }
  if (!/^(2|3|42|P0|0A)/.test(state ?? "")) return undefined;
  return new RowsiftError({
    code: "FILTER_FAILED",
    scope: { table: table.id },
    cause: `The source could not apply the filter to a row of ${table.id} (SQLSTATE ${state}).`,
    remedy: `Mend the row, or guard the expression in its "where" with CASE.`,
  });
}

/** Gives each value its column's name, type and collation, so that the filter means what it does on the table. */
function evaluation(table: Table, filter: SqlFilter): string {
  const columns = filter.columns.map((position, place) => {
    const { id, name, sourceType } = table.columns[position];
    const { collation } = fingerprintOf(table).columns[id];
    return `given.value${place}::${sourceType}${collation ? ` collate ${collation}` : ""} as ${quoteName(name)}`;
  });
  const arrays = filter.columns.map((_, place) => `, unnest($${place + 2}::text[])`).join("");
  const names = filter.columns.map((_, place) => `, value${place}`).join("");
  return `
    select string_agg((exists (
      select from (select ${columns.join(", ")}) as ${quoteName(table.name)} where (${filter.sql}\n)
    ))::int::text, '' order by given.place) as answers
    from rows from (generate_series(1, $1::int)${arrays}) as given(place${names})`;
}

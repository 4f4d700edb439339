import { StatementError } from "../../drivers/sqlserver/errors.ts";
import type { Pool } from "../../drivers/sqlserver/pool.ts";
import { quoteTable } from "../../drivers/sqlserver/quote.ts";
import type { Batch } from "../../model/batch.ts";
import { RowsiftError } from "../../model/errors.ts";
import type { SqlFilter, Table } from "../../model/table.ts";
import { failureOf } from "./failure.ts";
import { fieldsOf } from "./layout.ts";
import { ROW_NUMBER, valueLists } from "./value-lists.ts";

/** Built-in functions whose answer depends on their arguments alone. No catalogue lists them. */
const STABLE_FUNCTIONS = new Set(
  `abs acos ascii asin atan atn2 binary_checksum cast ceiling char charindex checksum choose coalesce concat
  concat_ws convert cos cot datalength date_bucket dateadd datediff datediff_big datefromparts datename datepart
  datetime2fromparts datetimefromparts datetrunc day degrees difference eomonth exp floor greatest hashbytes iif
  isjson isnull isnumeric json_path_exists json_query json_value least left len log log10 lower ltrim month nchar
  nullif patindex pi power radians replace replicate reverse right round rtrim sign sin soundex space sqrt square
  str stuff substring switchoffset tan todatetimeoffset translate trim try_cast try_convert unicode upper year`.split(
    /\s+/,
  ),
);

export async function checkFilter(pool: Pool, table: Table, filter: SqlFilter): Promise<void> {
  const refusal = (code: string, cause: string, remedy: string) => {
    const scope = { table: table.id };
    return new RowsiftError({
      code,
      scope,
      cause: `The filter on ${table.id} ${cause}.`,
      remedy,
      usage: true,
    });
  };
  const call = filter.functions.find(
    ({ schema, name }) => schema || !STABLE_FUNCTIONS.has(name.toLowerCase()),
  );
  if (call) {
    const cause = `calls ${call.name}, which is not known to depend on the row alone`;
    throw refusal("FILTER_NOT_IMMUTABLE", cause, "Use constants and deterministic built-in functions.");
  }
  // Throws for a column that cannot be followed.
  fieldsOf(table, filter.columns);
  const sql = `SELECT TOP (0) 1 FROM ${quoteTable(table)} WHERE (${filter.sql})`;
  try {
    // It reads no row, so it needs no snapshot, and works before the database allows them.
    await pool.use(({ session }) => session.query({ sql }));
  } catch (error) {
    if (!(error instanceof StatementError) || error.retry) throw failureOf(table.id, error);
    throw refusal("FILTER_INVALID", `is refused by SQL Server with ${error.summary}`, "Write it in T-SQL.");
  }
}

export async function evaluate(
  pool: Pool,
  table: Table,
  filter: SqlFilter,
  values: Batch,
): Promise<Uint8Array> {
  const verdicts = new Uint8Array(values.rows);
  try {
    for (const { sql: list, parameters, rows } of valueLists(fieldsOf(table, filter.columns), values)) {
      const sql = `SELECT ${ROW_NUMBER} FROM ${list} WHERE (${filter.sql})`;
      const matches = await pool.use(({ session }) => session.query({ sql, parameters }));
      for (const [index] of matches) verdicts[rows[Number(index)]] = 1;
    }
  } catch (error) {
    throw failureOf(table.id, error);
  }
  return verdicts;
}

import pg from "pg";
import { translate } from "../../drivers/postgres/errors.ts";
import type { Pool } from "../../drivers/postgres/pool.ts";
import type { QueryResult } from "../../model/destination.ts";
import { RowsiftError } from "../../model/errors.ts";
import { AS_TEXT } from "./session.ts";

const { BOOL, INT2, INT4, INT8, FLOAT4, FLOAT8, NUMERIC } = pg.types.builtins;
const NUMBERS: number[] = [INT2, INT4, INT8, FLOAT4, FLOAT8, NUMERIC];

/** Runs a user's query. The answer goes to that user, so the server's own words may too. */
export async function runQuery(pool: Pool, sql: string): Promise<QueryResult> {
  const client = await pool.borrow();
  try {
    await client.query("begin read only");
    // A cursor takes only a query, and the extended protocol only one statement.
    await client.query({ text: `declare answer cursor for ${sql}`, queryMode: "extended" } as pg.QueryConfig);
    const { fields, rows } = await client.query({
      text: "fetch all answer",
      rowMode: "array",
      types: AS_TEXT,
    });
    return {
      columns: fields.map(({ name }) => name),
      rows: rows.map((row) => row.map((value, column) => toJson(value, fields[column].dataTypeID))),
    };
  } catch (error) {
    if (!(error instanceof pg.DatabaseError)) throw translate(error, "destination");
    const remedy = "Give it a single SELECT. A table is named as schema.table.";
    throw new RowsiftError({ code: "QUERY_FAILED", cause: `${error.message}.`, remedy });
  } finally {
    // The query may have changed a setting.
    pool.giveBack(client, false);
  }
}

function toJson(value: string | null, type: number): string {
  if (value === null) return "null";
  if (type === BOOL) return String(value === "t");
  return NUMBERS.includes(type) && /\d$/.test(value) ? value : JSON.stringify(value);
}

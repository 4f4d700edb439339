import type { Connection } from "../../drivers/snowflake/connection.ts";
import { Refusal } from "../../drivers/snowflake/errors.ts";
import type { QueryResult } from "../../model/destination.ts";
import { RowsiftError } from "../../model/errors.ts";

const QUOTED_OR_COMMENT = /'(?:[^'\\]|\\.)*'|"[^"]*"|\$\$.*?\$\$|(?:--|\/\/)[^\r\n]*|\/\*.*?\*\//gs;
const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;

/** Runs a user's query. The answer goes to that user, so Snowflake's own words may too. */
export async function runQuery(connection: Connection, sql: string): Promise<QueryResult> {
  // Snowflake has no read-only transaction. WITH can define a procedure, and ->> chains statements.
  const bare = sql.replace(QUOTED_OR_COMMENT, " ");
  if (!/^[\s(]*(select|with)\b/i.test(bare) || /;\s*\S|->>|\bas\s+procedure\b/i.test(bare)) {
    throw new RowsiftError({
      code: "QUERY_NOT_READ_ONLY",
      cause: "query runs one statement that only reads.",
      remedy: "Give it a single SELECT.",
      usage: true,
    });
  }
  try {
    const { columns, rows } = await connection.run(sql);
    return {
      columns: columns.map(({ name }) => name),
      rows: rows.map((row) => row.map((value, column) => toJson(value, columns[column].type))),
    };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    throw new RowsiftError({
      code: "QUERY_FAILED",
      cause: error.words,
      remedy: "Correct the query. A table is named as schema.table.",
    });
  }
}

function toJson(value: string | null, type: string): string {
  if (value === null) return "null";
  if (type === "boolean") return value.toLowerCase();
  return (type === "fixed" || type === "real") && JSON_NUMBER.test(value) ? value : JSON.stringify(value);
}

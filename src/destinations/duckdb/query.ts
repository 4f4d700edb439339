import type { DuckDBConnection, DuckDBType, DuckDBValue, Json } from "@duckdb/node-api";
import type { QueryResult } from "../../model/destination.ts";
import { RowsiftError } from "../../model/errors.ts";
import { duckdb } from "./driver.ts";

const { DuckDBTimestampTZValue, DuckDBTypeId, StatementType } = duckdb;
const NESTED = [DuckDBTypeId.LIST, DuckDBTypeId.ARRAY, DuckDBTypeId.STRUCT, DuckDBTypeId.MAP];

/** Runs a user's query. The answer goes to that user, so DuckDB's own words may too. */
export async function runQuery(connection: DuckDBConnection, sql: string): Promise<QueryResult> {
  DuckDBTimestampTZValue.timezoneOffsetInMinutes = 0;
  try {
    await connection.run("begin transaction read only");
    const statements = await connection.extractStatements(sql);
    const statement = statements.count === 1 ? await statements.prepare(0) : undefined;
    if (statement?.statementType !== StatementType.SELECT) {
      throw new RowsiftError({
        code: "QUERY_NOT_READ_ONLY",
        cause: "query runs one statement that only reads.",
        remedy: "Give it a single SELECT.",
        usage: true,
      });
    }
    const result = await statement.runAndReadAll();
    const types = result.columnTypes();
    const nested = types.some(({ typeId }) => NESTED.includes(typeId)) ? result.getRowsJson() : undefined;
    return {
      columns: result.deduplicatedColumnNames(),
      rows: result
        .getRows()
        .map((row, place) =>
          row.map((value, column) => toJson(value, types[column], nested?.[place][column])),
        ),
    };
  } catch (error) {
    if (error instanceof RowsiftError) throw error;
    const cause = (error as Error).message.replace(/^Failed to \w+ \w+: /, "").split("\n\n")[0];
    throw new RowsiftError({
      code: "QUERY_FAILED",
      cause,
      remedy: "Correct the query. A table is named as schema.table.",
    });
  }
}

function toJson(value: DuckDBValue, { typeId }: DuckDBType, nested: Json | undefined): string {
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
  if (typeId === DuckDBTypeId.DECIMAL) return String(value).replace(/^(-?)\./, "$10.");
  if (typeof value === "number" && Number.isFinite(value)) {
    if (typeId !== DuckDBTypeId.FLOAT) return String(value);
    let digits = 1;
    while (Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
    return String(Number(value.toPrecision(digits)));
  }
  return JSON.stringify(NESTED.includes(typeId) ? nested : String(value));
}

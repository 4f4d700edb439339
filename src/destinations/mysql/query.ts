import mysql from "mysql2";
import type { Connection } from "../../drivers/mysql/connection.ts";
import type { QueryResult } from "../../model/destination.ts";
import { notReadOnly } from "../sql/errors.ts";

const { TINY, SHORT, INT24, LONG, LONGLONG, NEWDECIMAL, FLOAT, DOUBLE } = mysql.Types;
const NUMBERS = [TINY, SHORT, INT24, LONG, LONGLONG, NEWDECIMAL, FLOAT, DOUBLE];
const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/;

/** Runs a user's query, on a connection that is not used again. */
export async function runQuery(connection: Connection, sql: string): Promise<QueryResult> {
  if (!/^[\s(]*(select|with|table|values|show)\b/i.test(sql)) throw notReadOnly();
  await connection.run("SET SESSION TRANSACTION READ ONLY");
  const { fields, rows } = await connection.table(sql);
  const isNumber = fields.map(({ columnType }) => NUMBERS.includes(columnType as number));
  return {
    columns: fields.map(({ name }) => name),
    rows: rows.map((row) =>
      row.map((value, column) =>
        value && isNumber[column] && JSON_NUMBER.test(value) ? value : JSON.stringify(value),
      ),
    ),
  };
}

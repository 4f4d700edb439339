import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { onTestFailed } from "vitest";
import { Connection } from "../../../src/drivers/snowflake/connection.ts";
import { quoteName } from "../../../src/drivers/snowflake/quote.ts";
import { type SnowflakeEmulator, startSnowflake } from "../../../tools/servers/snowflake.ts";
import type { DestinationDriver, DestinationKind } from "../destination.ts";

let started: Promise<SnowflakeEmulator> | undefined;

/** One for each test file. It ends with that file's process. */
export function snowflakeEmulator(): Promise<SnowflakeEmulator> {
  started ??= startSnowflake();
  return started;
}

export interface SnowflakeDriver extends DestinationDriver {
  endpoint: string;
  database: string;
}

/** A new database in the emulator, or beside the one in `accountUrl`. */
export async function snowflakeDatabase(accountUrl?: string): Promise<SnowflakeDriver> {
  const database = `ROWSIFT_TEST_${randomBytes(6).toString("hex").toUpperCase()}`;
  const url = new URL(accountUrl ?? (await snowflakeEmulator()).url("memory"));
  const connection = await Connection.open({ url: url.href, directory: "." }, new AbortController().signal);
  await connection.run(`create database ${database}`);
  await connection.run(`use database ${database}`);
  url.pathname = `/${database}`;
  return {
    endpoint: url.href,
    database,
    quoteName,
    async select(sql) {
      const { columns, rows } = await connection.run(sql);
      return {
        columns: columns.map(({ name }) => name),
        rows: rows.map((row) =>
          row.map((value, column) =>
            value && columns[column].type === "boolean" ? value.toLowerCase() : value,
          ),
        ),
      };
    },
    async run(sql) {
      for (const statement of sql.split(";")) if (statement.trim()) await connection.run(statement);
    },
    async tables() {
      const { rows } = await connection.run(
        `select table_schema, table_name from information_schema.tables
         where table_catalog = '${database}' and table_type = 'BASE TABLE' and table_schema not ilike '%information_schema'`,
      );
      return rows.map(([schema, name]) => ({ schema: schema as string, name: name as string }));
    },
    async close() {
      if (accountUrl) await connection.run(`drop database ${database}`);
      await connection.close();
    },
  };
}

export function snowflakeDestination(accountUrl?: string): DestinationKind {
  return async () => {
    if (!accountUrl) {
      const { logFile } = await snowflakeEmulator();
      onTestFailed(() =>
        console.error(`The emulator refused:\n${readFileSync(logFile, "utf8").slice(-2500)}`),
      );
    }
    return snowflakeDatabase(accountUrl);
  };
}

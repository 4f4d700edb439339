import { randomBytes } from "node:crypto";
import pg from "pg";
import type { PostgresOptions } from "../../../tools/servers/index.ts";
import type { DestinationDriver } from "../destination.ts";
import { postgresServer } from "../servers.ts";
import { Session } from "../sources/postgres.ts";

/** A database, and a plain role that owns it. */
export function postgresDestination(options?: PostgresOptions): () => Promise<DestinationDriver> {
  return async () => {
    const server = await postgresServer(options);
    const name = `copy_${randomBytes(4).toString("hex")}`;
    const password = `secret${randomBytes(8).toString("hex")}`;
    const url = `postgres://${name}:${password}@${server.host}:${server.port}/${name}`;
    const cluster = await Session.open(server.url);
    await cluster.run(`create role ${name} login password '${password}'`);
    await cluster.run(`create database ${name} owner ${name}`);
    const types = { getTypeParser: () => (text: string) => text };
    const client = new pg.Client({ connectionString: url, types, options: "-c timezone=UTC" });
    await client.connect();

    const driver: DestinationDriver = {
      endpoint: url,
      quoteName: (each) => `"${each.replaceAll('"', '""')}"`,
      async select(sql) {
        const { fields, rows } = await client.query({ text: sql, rowMode: "array" });
        return { columns: fields.map((field) => field.name), rows };
      },
      async run(sql) {
        await client.query(sql);
      },
      async tables() {
        const sql = `select schemaname as schema, tablename as name from pg_tables
                     where schemaname !~ '^(pg_|information_schema$)'`;
        return (await client.query(sql)).rows;
      },
      async close() {
        await client.end();
        await cluster.run(`drop database ${name} with (force)`);
        await cluster.close();
      },
    };
    return driver;
  };
}

import { randomBytes } from "node:crypto";
import pg from "pg";
import { expect } from "vitest";
import type { PostgresOptions, PostgresServer } from "../../../tools/servers/index.ts";
import type { Row } from "../rows.ts";
import { postgresServer } from "../servers.ts";
import type { SourceKind, TestSource } from "../source.ts";

/** One connection, which gives every value as text. */
export class Session {
  private constructor(private readonly client: pg.Client) {}

  static async open(url: string): Promise<Session> {
    const types = { getTypeParser: () => (text: string) => text };
    const client = new pg.Client({ connectionString: url, types, options: "-c timezone=UTC" });
    // Tests end connections on purpose. A query on a dead one still fails.
    client.on("error", () => {});
    await client.connect();
    return new Session(client);
  }

  async run(sql: string): Promise<void> {
    await this.client.query(sql);
  }

  async query(sql: string): Promise<Row[]> {
    return (await this.client.query({ text: sql, rowMode: "array" })).rows;
  }

  async value(sql: string): Promise<string | null> {
    return (await this.query(sql))[0][0];
  }

  close(): Promise<void> {
    return this.client.end();
  }
}

export interface PostgresTestSource extends TestSource {
  server: PostgresServer;
  /** Of both the database and the role that owns it. */
  name: string;
  password: string;
  /** The superuser, in this database. */
  admin: Session;
  /** Another connection of the application. */
  session(): Promise<Session>;
  slots(): Promise<string[]>;
  publications(): Promise<string[]>;
}

export function postgresSource(options?: PostgresOptions): SourceKind<PostgresTestSource> {
  return async () => {
    const server = await postgresServer(options);
    const name = `shop_${randomBytes(4).toString("hex")}`;
    const password = `secret${randomBytes(8).toString("hex")}`;
    const address = `${server.host}:${server.port}/${name}`;
    const url = `postgres://${name}:${password}@${address}`;

    const founder = await Session.open(server.url);
    await founder.run(`create role ${name} login replication password '${password}'`);
    await founder.run(`create database ${name} owner ${name}`);
    await founder.close();
    const admin = await Session.open(`postgres://${server.user}:${server.password}@${address}`);
    const applicationUrl = options?.settings?.ssl ? `${url}?sslmode=no-verify` : url;
    const application = await Session.open(applicationUrl);
    const sessions = [admin, application];
    const ownSlots = `pg_replication_slots where database = '${name}'`;
    const names = async (sql: string) => (await admin.query(sql)).flat() as string[];

    return {
      url,
      schema: "public",
      largeText: "text",
      server,
      name,
      password,
      admin,
      run: (sql) => application.run(sql),
      query: (sql) => application.query(sql),
      transaction: (statements) => application.run(statements.join(";\n")),
      slots: () => names(`select slot_name from ${ownSlots} order by 1`),
      publications: () => names("select pubname from pg_publication order by 1"),
      async session() {
        const session = await Session.open(applicationUrl);
        sessions.push(session);
        return session;
      },
      async close() {
        await Promise.all(sessions.map((session) => session.close()));
        const cluster = await Session.open(server.url);
        // A database cannot be dropped while one of its slots is in use.
        const evict = `select pg_terminate_backend(active_pid) from ${ownSlots} and active`;
        await expect.poll(() => cluster.query(evict)).toEqual([]);
        await cluster.run(`drop database ${name} with (force)`);
        await cluster.close();
      },
    };
  };
}

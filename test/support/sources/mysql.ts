import { randomBytes } from "node:crypto";
import mysql from "mysql2/promise";
import type { MysqlOptions, MysqlServer } from "../../../tools/servers/index.ts";
import type { Row } from "../rows.ts";
import { mysqlServer } from "../servers.ts";
import type { SourceKind, TestSource } from "../source.ts";

/** One connection of the server's administrator, which gives every value as text. */
export class MysqlSession {
  private constructor(private readonly client: mysql.Connection) {}

  static async open(server: MysqlServer, database?: string): Promise<MysqlSession> {
    const client = await mysql.createConnection({
      ...server.connection,
      database,
      multipleStatements: true,
      rowsAsArray: true,
      typeCast: (field) => field.string("utf8"),
    });
    return new MysqlSession(client);
  }

  async run(sql: string): Promise<void> {
    await this.client.query(sql);
  }

  async query(sql: string): Promise<Row[]> {
    return (await this.client.query(sql))[0] as unknown as Row[];
  }

  async close(): Promise<void> {
    this.client.destroy();
  }
}

export interface MysqlTestSource extends TestSource {
  server: MysqlServer;
  /** The account in `url`, as GRANT takes it. */
  account: string;
  /** Another connection of the application. */
  session(): Promise<MysqlSession>;
}

export function mysqlSource(options: MysqlOptions = { flavor: "mysql" }): SourceKind<MysqlTestSource> {
  return async () => {
    const server = await mysqlServer(options);
    const name = `shop_${randomBytes(4).toString("hex")}`;
    const password = `secret${randomBytes(8).toString("hex")}`;
    const account = `'${name}'@'%'`;
    const withoutGtids = options.settings?.gtid_mode === "OFF";

    const admin = await MysqlSession.open(server);
    await admin.run(`create database ${name};
      create user ${account} identified by '${password}';
      grant select on ${name}.* to ${account};
      grant replication slave, replication client${withoutGtids ? ", process" : ""} on *.* to ${account}`);
    const application = await MysqlSession.open(server, name);
    const sessions = [application];

    return {
      url: `mysql://${name}:${password}@${server.host}:${server.port}/${name}`,
      schema: name,
      largeText: "longtext",
      server,
      account,
      run: (sql) => application.run(sql),
      query: (sql) => application.query(sql),
      async transaction(statements) {
        try {
          await application.run(["begin", ...statements, "commit"].join(";\n"));
        } catch (error) {
          await application.run("rollback");
          throw error;
        }
      },
      async session() {
        const session = await MysqlSession.open(server, name);
        sessions.push(session);
        return session;
      },
      async close() {
        await Promise.all(sessions.map((session) => session.close()));
        await admin.run(`drop database if exists ${name}; drop user ${account}`);
        await admin.close();
      },
    };
  };
}

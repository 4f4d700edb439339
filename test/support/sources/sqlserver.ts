import { randomBytes } from "node:crypto";
import { tmpdir } from "node:os";
import { Connection, Request } from "tedious";
import { expect } from "vitest";
import { addressOf } from "../../../src/drivers/sqlserver/address.ts";
import { syntaxErrors } from "../../sources/sqlserver/parser.ts";
import { TestServer } from "../../sources/sqlserver/server.ts";
import type { Row } from "../rows.ts";
import type { SourceKind, TestSource } from "../source.ts";

const UNTRACKED = `select quotename(s.name) + '.' + quotename(t.name)
  from sys.tables t join sys.schemas s on s.schema_id = t.schema_id
  where t.object_id in (select object_id from sys.indexes where is_primary_key = 1)
    and t.object_id not in (select object_id from sys.change_tracking_tables)`;

/** The owner's and the application's connection. It opens again after the server has ended it. */
export class Session {
  private connection?: Promise<Connection>;

  constructor(
    private readonly adminUrl: string,
    private readonly database: string,
  ) {}

  async query(sql: string): Promise<Row[]> {
    this.connection ??= this.connect();
    const connection = await this.connection;
    return new Promise((resolve, reject) => {
      const rows: Row[] = [];
      const request = new Request(sql, (error) => (error ? reject(error) : resolve(rows)));
      request.on("row", (row) =>
        rows.push(row.map(({ value }: any) => (value === null ? null : String(value)))),
      );
      connection.execSqlBatch(request);
    });
  }

  async run(sql: string): Promise<void> {
    await this.query(sql);
  }

  async close(): Promise<void> {
    const connection = await this.connection;
    this.connection = undefined;
    connection?.close();
  }

  private connect(): Promise<Connection> {
    const { host, port, user, password, tls, verify, rootCertificate, certificateName } = addressOf({
      url: this.adminUrl,
      directory: tmpdir(),
    });
    const connection = new Connection({
      server: host,
      authentication: { type: "default", options: { userName: user, password } },
      options: {
        port,
        database: this.database,
        encrypt: tls !== "off",
        trustServerCertificate: !verify,
        cryptoCredentialsDetails: { ca: rootCertificate },
        serverName: certificateName,
        requestTimeout: 0,
        abortTransactionOnError: true,
      },
    });
    connection.on("error", () => {
      this.connection = undefined;
    });
    return new Promise((resolve, reject) =>
      connection.connect((error) => (error ? reject(error) : resolve(connection))),
    );
  }
}

export interface SqlServerTestSource extends TestSource {
  /** Of both the database and the login that rowsift uses. */
  name: string;
  password: string;
  owner: Session;
  /** Another connection of the application. */
  session(): Session;
}

export interface SqlServerOptions {
  /** Leaves out all that the manual asks of the owner, but for the login and its user. */
  unprepared?: boolean;
}

/** Databases on the server of this administrator's URL. It uses nothing that a real server lacks. */
export function sqlServerAt(
  adminUrl: string,
  options: SqlServerOptions = {},
): SourceKind<SqlServerTestSource> {
  return async () => {
    const name = `shop_${randomBytes(4).toString("hex")}`;
    const password = `Secret-${randomBytes(8).toString("hex")}`;
    const url = Object.assign(new URL(adminUrl), { username: name, password, pathname: `/${name}` }).href;
    const master = new Session(adminUrl, "master");
    const owner = new Session(adminUrl, name);
    const sessions = [owner];

    await master.run(`create database ${name}`);
    await master.run(`create login ${name} with password = '${password}'`);
    await owner.run(`create user ${name} for login ${name}`);
    if (!options.unprepared) {
      await owner.run(`alter database ${name} set change_tracking = on`);
      await owner.run(`alter database ${name} set allow_snapshot_isolation on`);
      await owner.run(`grant select, view change tracking on schema::dbo to ${name}`);
    }

    return {
      url,
      schema: "dbo",
      largeText: "nvarchar(max)",
      netChanges: true,
      name,
      password,
      owner,
      run: (sql) => owner.run(sql),
      query: (sql) => owner.query(sql),
      transaction: (statements) => owner.run(["begin transaction", ...statements, "commit"].join(";\n")),
      session() {
        sessions.push(new Session(adminUrl, name));
        return sessions[sessions.length - 1];
      },
      async prepareTables() {
        if (options.unprepared) return;
        for (const [table] of await owner.query(UNTRACKED))
          await owner.run(`alter table ${table} enable change_tracking`);
      },
      async close() {
        await Promise.all(sessions.map((session) => session.close()));
        await master.run(
          `alter database ${name} set single_user with rollback immediate; drop database ${name}`,
        );
        await master.run(`drop login ${name}`);
        await master.close();
      },
    };
  };
}

let started: Promise<TestServer> | undefined;
const parsed = new Set<string>();

/** Databases on the loopback test server. Closing one also checks the syntax of all that rowsift sent. */
export function sqlServerSource(
  options?: SqlServerOptions,
): SourceKind<SqlServerTestSource & { server: TestServer }> {
  return async () => {
    started ??= TestServer.start();
    const server = await started;
    const tls = `sslrootcert=${server.certificate}&servername=localhost`;
    const source = await sqlServerAt(
      `sqlserver://sa:${server.password}@127.0.0.1:${server.port}/master?${tls}`,
      options,
    )();
    return {
      ...source,
      server,
      async close() {
        await source.close();
        const fresh = [...server.statements].filter((sql) => !parsed.has(sql));
        for (const sql of fresh) parsed.add(sql);
        expect(fresh.map(syntaxErrors).filter(Boolean)).toEqual([]);
      },
    };
  };
}

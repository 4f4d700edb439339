import { randomBytes } from "node:crypto";
import mysql from "mysql2/promise";
import type { MysqlOptions } from "../../../tools/servers/index.ts";
import type { DestinationDriver } from "../destination.ts";
import type { Row } from "../rows.ts";
import { mysqlServer } from "../servers.ts";

/** A database, and an account that has only the documented grants on it. */
export function mysqlDestination(
  options: MysqlOptions = { flavor: "mysql" },
): () => Promise<DestinationDriver> {
  return async () => {
    const server = await mysqlServer(options);
    const name = `copy_${randomBytes(4).toString("hex")}`;
    const password = `secret${randomBytes(8).toString("hex")}`;
    const client = await mysql.createConnection({
      ...server.connection,
      charset: "utf8mb4",
      multipleStatements: true,
      rowsAsArray: true,
      typeCast: (field) => field.string("utf8"),
    });
    await client.query(
      `create database ${name}; use ${name}; create user '${name}'@'%' identified by '${password}';
       grant select, insert, update, delete, create, drop, alter, index, create temporary tables on ${name}.* to '${name}'@'%'`,
    );

    const driver: DestinationDriver = {
      endpoint: `mysql://${name}:${password}@${server.host}:${server.port}/${name}`,
      quoteName: (each) => `\`${each.replaceAll("`", "``")}\``,
      async select(sql) {
        const [rows, fields] = await client.query(sql);
        return { columns: fields.map((field) => field.name), rows: rows as unknown as Row[] };
      },
      async run(sql) {
        await client.query(sql);
      },
      async tables() {
        const { rows } = await driver.select("show full tables where table_type = 'BASE TABLE'");
        return rows.map(([table]) => ({ schema: name, name: table as string }));
      },
      async close() {
        await client.query(`drop database ${name}; drop user '${name}'@'%'`);
        client.destroy();
      },
    };
    return driver;
  };
}

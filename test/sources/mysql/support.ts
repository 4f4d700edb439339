import { onTestFinished } from "vitest";
import type { ConnectorOptions } from "../../../src/model/connector.ts";
import type { StreamEvent } from "../../../src/model/source.ts";
import { MysqlSource } from "../../../src/sources/mysql/source.ts";
import type { MysqlOptions } from "../../../tools/servers/index.ts";
import { mysqlSource } from "../../support/sources/mysql.ts";
import { Follower, whole } from "../follower.ts";

export const MYSQL: MysqlOptions = { flavor: "mysql" };
export const MARIADB: MysqlOptions = { flavor: "mariadb" };
export const WITHOUT_GTIDS: MysqlOptions = {
  flavor: "mysql",
  settings: { gtid_mode: "OFF" },
};
export const BOTH = [MYSQL, MARIADB];

export const create = (options: ConnectorOptions) => new MysqlSource(options);

/** A fresh database after `given`, and a source that has not yet connected to it. */
export async function prepared(server: MysqlOptions, given: string) {
  const database = await mysqlSource(server)();
  onTestFinished(() => database.close());
  await database.run(given);
  const follower = new Follower(database, create);
  return { database, follower, source: follower.source };
}

/** The same, with the source following one table from now on. */
export async function followed(server: MysqlOptions, given: string, name = "t") {
  const made = await prepared(server, given);
  const selection = whole(await made.follower.table(name));
  await made.follower.follow([selection]);
  await made.follower.drain();
  return { ...made, selection, table: selection.table };
}

/** The kinds of the events that are about a table's definition. */
export function noticesIn(events: StreamEvent[]): string[] {
  return events.map(({ kind }) => kind).filter((kind) => ["schema", "stale", "stop"].includes(kind));
}

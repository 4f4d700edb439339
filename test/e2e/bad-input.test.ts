import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort } from "../../tools/servers/index.ts";
import { DUCKDB_FILE } from "../support/destinations/duckdb.ts";
import { type Scenario, scenario } from "../support/scenario.ts";
import type { SourceKind } from "../support/source.ts";
import { type PostgresTestSource, postgresSource } from "../support/sources/postgres.ts";
import { expectRefusal } from "./refusal.ts";

interface Mistake {
  story: string;
  source?: SourceKind<PostgresTestSource>;
  make?(stage: Scenario): unknown;
  status: 1 | 2;
  says: RegExp;
}

const withUrl =
  (edit: (source: PostgresTestSource) => string | Promise<string>) =>
  async ({ source, rowsift }: Scenario) =>
    rowsift.configure({ source: await edit(source) });
const withKeys =
  (keys: Record<string, unknown>) =>
  ({ rowsift }: Scenario) =>
    rowsift.configure(keys);
const withOrders = (options: object) => withKeys({ tables: { orders: options } });
const asAdmin =
  (sql: string) =>
  ({ source }: Scenario) =>
    source.admin.run(sql.replaceAll("$", source.name));

const MISTAKES: Mistake[] = [
  {
    story: "a misspelt scheme",
    make: withUrl(({ url }) => url.replace("postgres", "postgress")),
    status: 2,
    says: /postgres:/,
  },
  {
    story: "a URL that is none",
    make: withUrl(({ url }) => url.replace(/:\d+\//, ":port/")),
    status: 2,
    says: /URL/,
  },
  {
    story: "a port on which nothing listens",
    make: withUrl(async ({ url }) => url.replace(/:\d+\//, `:${await freePort()}/`)),
    status: 1,
    says: /127\.0\.0\.1:\d+/,
  },
  {
    story: "a database that does not exist",
    make: withUrl(({ url }) => `${url}_x`),
    status: 1,
    says: /database/,
  },
  {
    story: "a wrong password",
    make: withUrl(({ url, password }) => url.replace(password, `${password}x`)),
    status: 1,
    says: /password/,
  },
  {
    story: "an unset variable",
    make: withUrl(({ url, password }) => url.replace(password, `\${UNSET}`)),
    status: 2,
    says: /UNSET/,
  },
  {
    story: "wal_level = replica",
    source: postgresSource({ settings: { wal_level: "replica" } }),
    status: 1,
    says: /wal_level.*logical/s,
  },
  {
    story: "a role that may not replicate",
    make: asAdmin("alter role $ noreplication"),
    status: 1,
    says: /alter role.*replication/is,
  },
  {
    story: "a role that may not publish",
    make: asAdmin("revoke create on database $ from $"),
    status: 1,
    says: /grant create/i,
  },
  {
    story: "a table that the role may not read",
    make: asAdmin("revoke select on orders from $"),
    status: 1,
    says: /grant select/i,
  },
  {
    story: "a table that the role does not own",
    make: asAdmin("alter table orders owner to postgres; grant select on orders to $"),
    status: 1,
    says: /own/,
  },
  {
    story: "an unknown table",
    make: withKeys({ tables: { ordres: {} } }),
    status: 2,
    says: /ordres.*orders/s,
  },
  {
    story: "an unknown column in a filter",
    make: withOrders({ where: "regoin = 'eu'" }),
    status: 2,
    says: /regoin.*region/s,
  },
  {
    story: "an unknown column to exclude",
    make: withOrders({ columns: { exclude: ["regoin"] } }),
    status: 2,
    says: /regoin.*region/s,
  },
  { story: "an excluded key", make: withOrders({ columns: { exclude: ["id"] } }), status: 2, says: /key/ },
  { story: "an unknown option", make: withOrders({ wher: "true" }), status: 2, says: /wher\b.*where/s },
  {
    story: "a filter that does not parse",
    make: withOrders({ where: "region = = 'eu'" }),
    status: 2,
    says: /filter|where/,
  },
  {
    story: "a filter that goes stale",
    make: withOrders({ where: "now() > '2030-01-01'" }),
    status: 2,
    says: /now/,
  },
  {
    story: "a table with no key",
    make: asAdmin("alter table orders drop constraint orders_pkey"),
    status: 1,
    says: /key.*no_key/s,
  },
  {
    story: "a publication that does not exist",
    make: ({ source, rowsift }) => rowsift.configure({ source: { url: source.url, publication: "absent" } }),
    status: 1,
    says: /absent/,
  },
  {
    story: "no config file",
    make: ({ rowsift }) => rmSync(rowsift.configFile),
    status: 2,
    says: /rowsift\.yaml/,
  },
  {
    story: "a destination in no directory",
    make: withKeys({ destination: "duckdb:absent/copy.duckdb" }),
    status: 1,
    says: /absent/,
  },
  {
    story: "a destination that is no DuckDB file",
    make: ({ directory }) => writeFileSync(join(directory, DUCKDB_FILE), "Dear diary"),
    status: 1,
    says: /copy\.duckdb/,
  },
];

test.each(MISTAKES.map((mistake) => [mistake.story, mistake] as const))(
  "%s gives one message and leaves nothing behind",
  async (_, mistake) => {
    const stage = await scenario({
      source: mistake.source,
      given: "create table orders (id int primary key, region text)",
      tables: { orders: {} },
    });
    await mistake.make?.(stage);

    expectRefusal(await stage.rowsift.command("run"), mistake);
    expect(await stage.source.slots()).toEqual([]);
    expect(await stage.source.publications()).toEqual([]);
  },
);

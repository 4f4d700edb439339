import { duckdbDestination } from "../support/destinations/duckdb.ts";
import { mysqlDestination } from "../support/destinations/mysql.ts";
import { postgresDestination } from "../support/destinations/postgres.ts";
import { stories } from "./mysql/stories.ts";
import { BOTH } from "./mysql/support.ts";

for (const server of BOTH) {
  stories(`${server.flavor} into DuckDB`, server, duckdbDestination());
  stories(`${server.flavor} into PostgreSQL`, server, postgresDestination());
  stories(`${server.flavor} into MySQL`, server, mysqlDestination(server));
}

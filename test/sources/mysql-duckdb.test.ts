import { duckdbDestination } from "../support/destinations/duckdb.ts";
import { stories } from "./mysql/stories.ts";
import { BOTH } from "./mysql/support.ts";

for (const server of BOTH) stories(`${server.flavor} into DuckDB`, server, duckdbDestination());

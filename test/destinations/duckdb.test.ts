import { createDialect } from "../../src/destinations/duckdb/destination.ts";
import { destinationConformance } from "./conformance.ts";

destinationConformance("DuckDB", {
  database: async () => ({ endpoint: "duckdb:copy.duckdb", close: async () => {} }),
  create: createDialect,
});

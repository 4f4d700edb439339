import { PostgresSource } from "../../src/sources/postgres/source.ts";
import { postgresSource } from "../support/sources/postgres.ts";
import { sourceConformance } from "./conformance.ts";

sourceConformance("PostgreSQL", {
  database: postgresSource(),
  create: (options) => new PostgresSource(options),
});

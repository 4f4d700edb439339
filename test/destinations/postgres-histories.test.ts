import { postgresDestination } from "../support/destinations/postgres.ts";
import { randomHistories } from "../support/histories.ts";

randomHistories("into PostgreSQL", {
  destination: postgresDestination(),
  lifeCycle: true,
  seeds: [6],
  steps: 120,
});

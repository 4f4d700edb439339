import { describe } from "vitest";
import { createDialect } from "../../src/destinations/snowflake/destination.ts";
import { snowflakeDatabase, snowflakeDestination } from "../support/destinations/snowflake.ts";
import { randomHistories } from "../support/histories.ts";
import { destinationConformance } from "./conformance.ts";
import { snowflakeCases } from "./snowflake/cases.ts";

const url = process.env.ROWSIFT_TEST_SNOWFLAKE_URL ?? "";

describe.runIf(url)("a real account, named by ROWSIFT_TEST_SNOWFLAKE_URL", { timeout: 900_000 }, () => {
  const destination = snowflakeDestination(url);
  destinationConformance("Snowflake", { database: () => snowflakeDatabase(url), create: createDialect });
  snowflakeCases(destination);
  randomHistories("Snowflake", { destination, lifeCycle: true });
});

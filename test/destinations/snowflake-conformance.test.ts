import { createDialect } from "../../src/destinations/snowflake/destination.ts";
import { snowflakeDatabase } from "../support/destinations/snowflake.ts";
import { destinationConformance } from "./conformance.ts";

// A crash before every statement takes the emulator minutes.
destinationConformance("Snowflake", {
  database: () => snowflakeDatabase(),
  create: createDialect,
  crashStride: 5,
});

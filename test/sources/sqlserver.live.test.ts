import { describe } from "vitest";
import { SqlServerSource } from "../../src/sources/sqlserver/source.ts";
import { randomHistories } from "../support/histories.ts";
import { sqlServerAt } from "../support/sources/sqlserver.ts";
import { sourceConformance } from "./conformance.ts";
import { sqlServerCases } from "./sqlserver/cases.ts";

const url = process.env.ROWSIFT_TEST_SQLSERVER_URL ?? "";

describe.runIf(url)("a real server", () => {
  const database = sqlServerAt(url);
  sourceConformance("SQL Server", { database, create: (options) => new SqlServerSource(options) });
  sqlServerCases((options) => sqlServerAt(url, options));
  randomHistories("SQL Server", { source: database, lifeCycle: true });
});

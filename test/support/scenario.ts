import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { type DestinationKind, TestDestination } from "./destination.ts";
import { duckdbDestination } from "./destinations/duckdb.ts";
import { sorted } from "./rows.ts";
import { Rowsift } from "./rowsift.ts";
import type { SourceKind, TestSource } from "./source.ts";
import { type PostgresTestSource, postgresSource } from "./sources/postgres.ts";

export interface ScenarioOptions<Source extends TestSource = PostgresTestSource> {
  /** SQL that the application has run before rowsift first starts. */
  given?: string;
  /** The config's `tables`. */
  tables: Record<string, object>;
  /** Its other top-level keys. */
  config?: Record<string, unknown>;
  /** PostgreSQL if absent. */
  source?: SourceKind<Source>;
  /** DuckDB if absent. */
  destination?: DestinationKind;
}

export interface Scenario<Source extends TestSource = PostgresTestSource> {
  source: Source;
  destination: TestDestination;
  rowsift: Rowsift;
  /** Holds the config file. */
  directory: string;
  /** Asserts that the copy equals the source's own answer. For types that both sides print alike. */
  expectEqual(table: string, select?: { where?: string; columns?: string }): Promise<void>;
}

/** Fresh databases and a config that joins them. All of it is removed when the test ends. */
export async function scenario<Source extends TestSource = PostgresTestSource>(
  options: ScenarioOptions<Source>,
): Promise<Scenario<Source>> {
  // These hooks run last to first.
  const directory = mkdtempSync(join(tmpdir(), "rowsift-test-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const source = (await (options.source ?? postgresSource())()) as Source;
  onTestFinished(() => source.close());
  const rowsift = new Rowsift(directory);
  const driver = await (options.destination ?? duckdbDestination())({ directory, rowsift });
  onTestFinished(() => driver.close());
  onTestFinished(() => rowsift.close());
  onTestFailed(() => console.error(`rowsift printed:\n${rowsift.output.slice(-4000)}`));

  if (options.given) await source.run(options.given);
  await source.prepareTables?.();
  rowsift.configure({
    source: source.url,
    destination: driver.endpoint,
    tables: options.tables,
    ...options.config,
  });

  const destination = new TestDestination(driver);
  async function expectEqual(table: string, { where = "1 = 1", columns = "*" } = {}): Promise<void> {
    const wanted = sorted(await source.query(`select ${columns} from ${table} where ${where}`));
    expect(await destination.rows(table, columns)).toEqual(wanted);
  }
  return { source, destination, rowsift, directory, expectEqual };
}

/** A scenario whose pipeline is running and has loaded its tables. */
export async function streaming<Source extends TestSource = PostgresTestSource>(
  options: ScenarioOptions<Source>,
): Promise<Scenario<Source>> {
  const made = await scenario(options);
  await made.rowsift.start();
  await made.rowsift.caughtUp();
  return made;
}

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import type { PlanContext, TablePlan } from "../../src/filter/plan.ts";
import { type Batch, rowAt } from "../../src/model/batch.ts";
import { RowsiftError } from "../../src/model/errors.ts";
import type { Table } from "../../src/model/table.ts";
import type { LogicalType } from "../../src/model/types.ts";

export type Files = Record<string, string | Buffer>;

export function folderWith(files: Files): string {
  const folder = mkdtempSync(join(tmpdir(), "rowsift-config-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function load(yaml: string, files: Files = {}) {
  return loadConfig(join(folderWith({ ...files, "rowsift.yaml": yaml }), "rowsift.yaml"));
}

/** The given YAML starts on line 3. */
export function configWith(yaml: string, files?: Files) {
  return load(`source: postgres://app@db/shop\ndestination: duckdb:copy.duckdb\n${yaml}`, files);
}

export function failure(work: () => unknown): RowsiftError {
  try {
    work();
  } catch (error) {
    if (error instanceof RowsiftError) return error;
    throw error;
  }
  throw new Error("It was expected to fail.");
}

/** Columns are text unless `types` says otherwise. Their ids are their places, or as in `ssn#2`. */
export function table(
  id: string,
  columns: string,
  { types = {}, ...rest }: Partial<Table> & { types?: Record<string, LogicalType> } = {},
): Table {
  const [schema, name] = id.split(".");
  return {
    id,
    schema,
    name,
    columns: columns.split(" ").map((written, place) => {
      const [column, number = String(place + 1)] = written.split("#");
      const type = types[column] ?? { kind: "text" };
      const columnId = rest.stableColumnIds === false ? column : number;
      return { id: columnId, name: column, type, sourceType: type.kind, comparison: "ordered" };
    }),
    stableColumnIds: true,
    key: ["id"],
    oldRows: "key",
    fingerprint: "",
    ...rest,
  };
}

export function context(destination: Partial<PlanContext["destination"]> = {}): PlanContext {
  return {
    source: {
      syntax: { family: "postgres", quoteName: (name) => `"${name}"`, quoteText: (text) => `'${text}'` },
      evaluate: () => Promise.reject(new Error("These filters need no source.")),
    },
    destination: { identifiers: "preserve", store: (type) => ({ type, name: type.kind }), ...destination },
    catalogue: { defaultSchema: "public", timeZone: "UTC" },
  };
}

export function planOf(yaml: string, source: Table, earlier?: TablePlan): TablePlan {
  return configWith(yaml).rules.plan(source, context(), earlier?.applied);
}

export const columnNames = (plan: TablePlan) => plan.target.columns.map(({ name }) => name).join(" ");
export const rowsOf = (batch: Batch) => Array.from({ length: batch.rows }, (_, row) => rowAt(batch, row));

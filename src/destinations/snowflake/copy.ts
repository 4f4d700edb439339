import { quoteName, quoteTable, quoteText } from "../../drivers/snowflake/quote.ts";
import type { TableId, TableName, TargetColumn } from "../../model/table.ts";
import { forTable, refusedStatement } from "../sql/errors.ts";
import type { SnowflakeSession } from "./session.ts";
import { fromFile } from "./types.ts";

const FILES_PER_COPY = 1000;

/** One data file, as its manifest lists it. */
export interface StagedFile {
  name: string;
  rows: number;
  table: TableId;
  into: TableName;
  columns: TargetColumn[];
}

/** Copies files into their journals and shadows, in the open transaction. */
export async function copyFiles(session: SnowflakeSession, location: string, files: StagedFile[]) {
  const byPlace = new Map<string, StagedFile[]>();
  for (const file of files) {
    const group = byPlace.get(quoteTable(file.into)) ?? [];
    byPlace.set(quoteTable(file.into), group);
    group.push(file);
  }
  for (const group of byPlace.values()) {
    for (let first = 0; first < group.length; first += FILES_PER_COPY) {
      await forTable(group[0].table, () =>
        copy(session, location, group.slice(first, first + FILES_PER_COPY)),
      );
    }
  }
}

async function copy(session: SnowflakeSession, location: string, files: StagedFile[]): Promise<void> {
  const [{ into, columns }] = files;
  const values = columns.map(({ type }, place) => fromFile(`$1:c${place}::varchar`, type));
  // The state says what has landed, so Snowflake's load history must not. NULL_IF would take \N for NULL.
  const result = await session.execute(
    `copy into ${quoteTable(into)} (${columns.map(({ name }) => quoteName(name)).join()})
     from (select ${values.join()} from ${location})
     files = (${files.map(({ name }) => quoteText(name)).join()})
     file_format = (type = parquet null_if = ()) on_error = abort_statement force = true`,
  );
  const count = result.columns.findIndex(({ name }) => name.toLowerCase() === "rows_loaded");
  const loaded = result.rows.reduce((sum, row) => sum + Number(row[count] ?? 0), 0);
  const staged = files.reduce((sum, { rows }) => sum + rows, 0);
  if (loaded !== staged) throw refusedStatement(`COPY loaded ${loaded} of ${staged} staged rows`);
}

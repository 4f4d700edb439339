import { appendFileSync, rmSync } from "node:fs";
import { setImmediate as breathe } from "node:timers/promises";
import type { DuckDBInstance } from "@duckdb/node-api";
import { scratchDirectory } from "../../model/scratch.ts";
import type { TargetColumn } from "../../model/table.ts";
import { CsvWriter } from "../duckdb/csv-writer.ts";
import { duckdb } from "../duckdb/driver.ts";
import { translate } from "../duckdb/errors.ts";
import { quoteText } from "../duckdb/quote.ts";
import { COMMITTED_AT, JOURNAL_COLUMNS } from "../sql/layout.ts";
import type { Load } from "../sql/staging.ts";
import { forFile } from "./types.ts";

/** The columns of a load's file, in order. */
export function fileColumns({ columns, rows }: Load): TargetColumn[] {
  return rows[0].sequence === undefined ? columns : [...JOURNAL_COLUMNS, ...columns];
}

/**
 * Writes rows as Parquet, in columns c0, c1 and so on. All are text, for COPY to cast: how
 * Snowflake reads Parquet's own types depends on options whose defaults are changing.
 */
export class ParquetWriter {
  private instance?: Promise<DuckDBInstance>;

  async write(load: Load, path: string): Promise<void> {
    const csv = `${path}.csv`;
    const columns = fileColumns(load);
    const fields = [...columns.keys(), "_end"].map((place) => `c${place}: 'VARCHAR'`);
    const values = columns.map(({ id, type }, place) => {
      const text = id === COMMITTED_AT ? `make_timestamp(c${place}::bigint) || '+00'` : `c${place}`;
      return `${forFile(text, type)} as c${place}`;
    });
    const connection = await (await this.start()).connect();
    try {
      const writer = new CsvWriter(load.columns, (bytes) => appendFileSync(csv, bytes));
      for (const rows of load.rows) {
        writer.write(rows);
        await breathe();
      }
      writer.flush();
      const line = Math.max(1 << 20, writer.longestLine + 16);
      await connection.run(
        `copy (select ${values.join()} from read_csv(${quoteText(csv)}, columns = {${fields.join()}},
           auto_detect = false, header = false, quote = '"', escape = '"', new_line = '\\n', allow_quoted_nulls = false,
           hive_partitioning = false, max_line_size = ${line}, buffer_size = ${4 * line}))
         to ${quoteText(path)} (format parquet, compression snappy)`,
      );
    } catch (error) {
      throw translate(error, path);
    } finally {
      connection.closeSync();
      rmSync(csv, { force: true });
    }
  }

  async close(): Promise<void> {
    const { instance } = this;
    this.instance = undefined;
    (await instance)?.closeSync();
  }

  private start(): Promise<DuckDBInstance> {
    this.instance ??= duckdb.DuckDBInstance.create(":memory:", {
      autoinstall_known_extensions: "false",
      autoload_known_extensions: "false",
      temp_directory: scratchDirectory(),
    });
    return this.instance;
  }
}

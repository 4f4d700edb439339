import { appendFileSync, rmSync } from "node:fs";
import type { DuckDBInstance } from "@duckdb/node-api";
import { scratchDirectory } from "../../model/scratch.ts";
import type { TargetColumn } from "../../model/table.ts";
import { duckdb } from "../duckdb/driver.ts";
import { translate } from "../duckdb/errors.ts";
import { fieldName } from "../duckdb/parquet-footer.ts";
import { writeParquet } from "../duckdb/parquet-writer.ts";
import { quoteText } from "../duckdb/quote.ts";
import { COMMITTED_AT, JOURNAL_COLUMNS } from "../sql/layout.ts";
import type { Load } from "../sql/staging.ts";
import { forFile } from "./types.ts";

/** The columns of a load's file, in order. */
export function fileColumns({ columns, rows }: Load): TargetColumn[] {
  return rows[0].sequence === undefined ? columns : [...JOURNAL_COLUMNS, ...columns];
}

/**
 * Writes rows as compressed Parquet, in columns c0, c1 and so on. All are text, for COPY to cast: how
 * Snowflake reads Parquet's own types depends on options whose defaults are changing.
 */
export class ParquetWriter {
  private instance?: Promise<DuckDBInstance>;

  async write(load: Load, path: string): Promise<void> {
    const plain = `${path}.plain`;
    const texts = load.columns.map((column): TargetColumn => ({ ...column, type: { kind: "text" } }));
    const values = fileColumns(load).map(({ id, type }, place) => {
      const field = fieldName(place);
      const text = id === COMMITTED_AT ? `make_timestamp(epoch_us(${field})) || '+00'` : `${field}::varchar`;
      return `${forFile(`(${text})`, type)} as c${place}`;
    });
    const connection = await (await this.start()).connect();
    try {
      writeParquet(texts, load.rows, (parts) => {
        for (const part of parts) appendFileSync(plain, part);
      });
      await connection.run(
        `copy (select ${values.join()} from read_parquet(${quoteText(plain)}, hive_partitioning = false))
         to ${quoteText(path)} (format parquet, compression snappy)`,
      );
    } catch (error) {
      throw translate(error, path);
    } finally {
      connection.closeSync();
      rmSync(plain, { force: true });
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

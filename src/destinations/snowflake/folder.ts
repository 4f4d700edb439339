import { createHash } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quoteTable, quoteText } from "../../drivers/snowflake/quote.ts";
import { scratchDirectory } from "../../model/scratch.ts";
import type { TableName } from "../../model/table.ts";
import type { SnowflakeSession } from "./session.ts";

const NAMES_PER_REMOVE = 200;

/** One pipeline's files in the stage. Nothing here needs a warehouse. */
export class Folder {
  /** As SQL names it. */
  readonly location: string;

  constructor(
    private readonly session: SnowflakeSession,
    private readonly stage: TableName,
    pipeline: string,
  ) {
    const digest = createHash("sha256").update(pipeline).digest("hex").slice(0, 16);
    this.location = `@${quoteTable(stage)}/${digest}/`;
  }

  async create(): Promise<void> {
    await this.session.run(`create stage if not exists ${quoteTable(this.stage)}`);
  }

  /** Sorted. Empty if there is no stage. */
  async list(prefix = ""): Promise<string[]> {
    const result = await this.session.ifExists(`list ${quoteText(this.location + prefix)}`);
    return (result?.rows ?? []).map(([path]) => (path as string).replace(/.*\//, "")).sort();
  }

  /** Uploads the files that `fill` writes into a directory. */
  put(fill: (directory: string) => unknown): Promise<void> {
    return inDirectory(async (directory) => {
      await fill(directory);
      const { rows } = await this.session.execute(
        `put ${quoteText(`file://${directory}/*`)} ${quoteText(this.location)} auto_compress = false overwrite = true`,
      );
      // The driver reports some failures only as a file's status.
      const uploaded = rows.filter((row) => row.includes("UPLOADED"));
      if (uploaded.length !== readdirSync(directory).length)
        throw this.session.unavailable("an upload failed");
    });
  }

  putJson(name: string, value: unknown): Promise<void> {
    return this.put((directory) => writeFileSync(join(directory, name), JSON.stringify(value)));
  }

  /** Reads these files, whose names all start with `prefix`. Undefined if one has gone. */
  getJson<T>(prefix: string, names: string[]): Promise<T[] | undefined> {
    return inDirectory(async (directory) => {
      const { rows } = await this.session.execute(
        `get ${quoteText(this.location + prefix)} ${quoteText(`file://${directory}/`)}`,
      );
      const arrived = new Set(
        rows.filter((row) => row.includes("DOWNLOADED")).map(([path]) => path?.replace(/.*\//, "")),
      );
      if (!names.every((name) => arrived.has(name))) return undefined;
      return names.map((name) => JSON.parse(readFileSync(join(directory, name), "utf8")));
    });
  }

  async remove(names: string[]): Promise<void> {
    for (let first = 0; first < names.length; first += NAMES_PER_REMOVE) {
      const pattern = `.*(${names.slice(first, first + NAMES_PER_REMOVE).join("|")})`;
      await this.session.execute(`remove ${quoteText(this.location)} pattern = ${quoteText(pattern)}`);
    }
  }
}

async function inDirectory<T>(work: (directory: string) => Promise<T>): Promise<T> {
  const directory = mkdtempSync(join(scratchDirectory(), "stage-"));
  return work(directory).finally(() => rmSync(directory, { recursive: true, force: true }));
}

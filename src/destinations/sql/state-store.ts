import type { TableStep } from "../../model/destination.ts";
import { RowsiftError } from "../../model/errors.ts";
import { type Checkpoint, STATE_FORMAT, type TableState } from "../../model/state.ts";
import type { TableId, TableName } from "../../model/table.ts";
import type { Action } from "./actions.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import type { Layout } from "./layout.ts";

/** The part of the state that changes with every commit. */
export interface Progress {
  checkpoint: Checkpoint;
  /** The cut of the last merge. */
  merged: number;
  /** When that was, in milliseconds since 1970. */
  mergedAt?: number;
  /** The last journal number of each table that has rows past that cut. */
  pending: Record<TableId, number>;
  /** The number of the last staged append that this progress counts in. */
  manifest?: number;
  intent?: Intent;
}

/** A step under way, in a database whose DDL commits. */
export interface Intent {
  kind: TableStep["kind"];
  actions: Action[];
  /** How many of them are known to be done. */
  done: number;
  /** What to store once all are. */
  entry: Entry;
}

export interface Entry {
  state: TableState;
  layout: Layout;
}

export interface Stored {
  epoch: number;
  progress: Progress;
  entries: Map<TableId, Entry>;
}

/** Reads and writes one pipeline's rows in the two state tables. */
export class StateStore {
  /** Of the table that has a row for each pipeline. */
  readonly place: TableName;
  private readonly pipelines: string;
  private readonly tables: string;
  private readonly name: string;

  constructor(
    private readonly dialect: Dialect,
    private readonly pipeline: string,
    schema: string | undefined,
  ) {
    const locate = (name: string) =>
      dialect.locateState?.(name, schema) ?? { schema: schema ?? "_rowsift", name };
    this.place = locate("pipelines");
    this.pipelines = dialect.quoteTable(this.place);
    this.tables = dialect.quoteTable(locate("tables"));
    this.name = dialect.quoteText(pipeline);
  }

  async read(session: SqlSession): Promise<Stored | undefined> {
    return (await session.describe(this.place)) && this.select(session);
  }

  private async select(session: SqlSession): Promise<Stored | undefined> {
    const [row] = await session.rows(
      `select format, epoch, progress from ${this.pipelines} where pipeline = ${this.name}`,
    );
    if (!row) return undefined;
    if (Number(row[0]) > STATE_FORMAT) {
      throw new RowsiftError({
        code: "STATE_TOO_NEW",
        cause: `The destination holds state in format ${row[0]}, and this rowsift reads up to format ${STATE_FORMAT}.`,
        remedy: "Upgrade rowsift. The state was not touched.",
      });
    }
    const entries = new Map<TableId, Entry>();
    for (const [state, layout] of await session.rows(
      `select state, layout from ${this.tables} where pipeline = ${this.name} order by id`,
    )) {
      const entry: Entry = { state: JSON.parse(state as string), layout: JSON.parse(layout as string) };
      entries.set(entry.state.id, entry);
    }
    return { epoch: Number(row[1]), progress: JSON.parse(row[2] as string), entries };
  }

  /** Makes the state tables, outside any transaction. The one that readers look for comes last. */
  async prepare(session: SqlSession): Promise<void> {
    if (await session.describe(this.place)) return;
    const { longText, quoteName, createSchema, createTable } = this.dialect;
    const pipeline = { name: "pipeline", type: { kind: "text", length: 255 } as const };
    const create = (table: string, key: string[], columns: string[]) =>
      createTable({ role: "state", table, columns, key: key.map((name) => ({ ...pipeline, name })) });
    for (const sql of [
      ...createSchema(quoteName(this.place.schema)),
      ...create(
        this.tables,
        ["pipeline", "id"],
        ["pipeline varchar(255)", "id varchar(512)", `state ${longText}`, `layout ${longText}`],
      ),
      ...create(
        this.pipelines,
        ["pipeline"],
        ["pipeline varchar(255)", "format integer", "epoch bigint", `progress ${longText}`],
      ),
    ]) {
      await session.run(sql);
    }
  }

  /** Takes the next epoch, or keeps `own` if it is still the latest. */
  async claim(session: SqlSession, fresh: Checkpoint, own: number | undefined): Promise<Stored> {
    const { quoteText } = this.dialect;
    const stored = await this.select(session);
    if (own !== undefined && stored?.epoch !== own) throw this.fenced();
    if (stored) {
      const sql = `update ${this.pipelines} set epoch = ${own ?? stored.epoch + 1} where pipeline = ${this.name} and epoch = ${stored.epoch}`;
      if ((await session.run(sql)) !== 1) throw this.fenced();
      // The update waits for a commit that an earlier connection still has under way.
      return (await this.select(session)) as Stored;
    }
    const progress: Progress = { checkpoint: fresh, merged: 0, pending: {} };
    await session.run(
      `insert into ${this.pipelines} values (${this.name}, ${STATE_FORMAT}, 1, ${quoteText(JSON.stringify(progress))})`,
    );
    return { epoch: 1, progress, entries: new Map() };
  }

  /** Throws if another process has claimed the pipeline. To be called in every transaction that writes. */
  async write(session: SqlSession, epoch: number, progress: Progress, entries: Entry[]): Promise<void> {
    const { quoteText } = this.dialect;
    const json = (value: unknown) => quoteText(JSON.stringify(value));
    const sql = `update ${this.pipelines} set progress = ${json(progress)} where pipeline = ${this.name} and epoch = ${epoch}`;
    if ((await session.run(sql)) !== 1) throw this.fenced();
    for (let first = 0; first < entries.length; first += 50) {
      const some = entries.slice(first, first + 50);
      const ids = some.map(({ state }) => quoteText(state.id));
      const rows = some.map(
        ({ state, layout }, place) => `(${this.name}, ${ids[place]}, ${json(state)}, ${json(layout)})`,
      );
      await session.run(`delete from ${this.tables} where pipeline = ${this.name} and id in (${ids.join()})`);
      await session.run(`insert into ${this.tables} values ${rows.join()}`);
    }
  }

  fenced(): RowsiftError {
    return new RowsiftError({
      code: "FENCED",
      cause: `Another process has taken over pipeline "${this.pipeline}" in the destination.`,
      remedy: `Run one process for each pipeline. To run two configs into one destination, give each its own "name".`,
    });
  }
}

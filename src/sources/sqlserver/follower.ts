import { setTimeout as sleep } from "node:timers/promises";
import { StatementError } from "../../drivers/sqlserver/errors.ts";
import type { Pool } from "../../drivers/sqlserver/pool.ts";
import type { Session } from "../../drivers/sqlserver/session.ts";
import type { Log } from "../../model/connector.ts";
import { hasCode, RowsiftError, stoppedTable } from "../../model/errors.ts";
import type { Position, StreamEvent } from "../../model/source.ts";
import type { Selection, TableId } from "../../model/table.ts";
import { type Described, describeTables } from "./catalogue.ts";
import { type Backlog, changesOf, hasOlderRow, mayBeRespelled, withChanges } from "./changes.ts";
import {
  checkHistory,
  describeDatabase,
  type Place,
  placeOf,
  positionOf,
  snapshotVersion,
} from "./database.ts";
import { differenceOf, factsOf } from "./definition.ts";
import { failureOf } from "./failure.ts";
import { Layout } from "./layout.ts";

const BUSY_PAUSE_MILLISECONDS = 100;
const IDLE_PAUSE_MILLISECONDS = 500;
const RESPELLED =
  "a text key was deleted and inserted again, perhaps in another spelling (respelled_keys=ignore turns this off)";

/** What has been yielded since the last commit. */
interface Progress {
  /** The version that each table's rows have reached. */
  reached: Map<TableId, bigint>;
  /** The table whose statement is running. */
  reading?: TableId;
  /** Some of that table's rows are out, so its statement cannot be run again. */
  midway?: boolean;
}

/** Polls the watched tables. Each poll is one snapshot, and comes out as one transaction. */
export class Follower {
  /** The last version yielded as a commit. */
  version = -1n;
  private readonly watched = new Map<TableId, Selection>();
  private readonly marks: number[] = [];
  /** A table was watched that no poll has compared with the catalogue yet. */
  private unchecked = false;
  private pause = new AbortController();

  constructor(
    private readonly pool: Pool,
    private readonly signal: AbortSignal,
    private readonly log: Log,
  ) {
    signal.addEventListener("abort", () => this.pause.abort(), { once: true });
  }

  watch(selection: Selection): void {
    this.watched.set(selection.table.id, selection);
    this.unchecked = true;
  }

  unwatch(table: TableId): void {
    this.watched.delete(table);
  }

  mark(id: number): void {
    this.marks.push(id);
    this.pause.abort();
  }

  async *follow(after: Position): AsyncGenerator<StreamEvent> {
    let place = placeOf(after);
    let progress: Progress = { reached: new Map() };
    this.version = place.version;
    for (;;) {
      // Only a snapshot that starts after a mark was asked for has everything before it.
      const due = this.marks.length;
      try {
        place = yield* this.poll(place, progress);
      } catch (error) {
        yield* this.recover(error, place, progress);
        progress = { reached: progress.reached };
        continue;
      }
      const busy = progress.reached.size > 0;
      progress = { reached: new Map() };
      this.version = place.version;
      yield* this.commit(positionOf(place), due);
      if (this.marks.length === 0) await this.rest(busy ? BUSY_PAUSE_MILLISECONDS : IDLE_PAUSE_MILLISECONDS);
    }
  }

  private *commit(position: Position, due: number): Generator<StreamEvent> {
    yield { kind: "commit", position };
    for (let given = 0; given < due && !this.unchecked; given++) {
      if (given > 0) yield { kind: "commit", position };
      if (!this.unchecked) yield { kind: "mark", id: this.marks.shift() as number };
    }
  }

  /**
   * A failed statement can end its snapshot. The poll then goes on in a new one, in which the tables
   * already read are brought up from where they stand, so the commit is still of one version.
   */
  private async *recover(error: unknown, place: Place, progress: Progress): AsyncGenerator<StreamEvent> {
    const failure = progress.reading === undefined ? error : failureOf(progress.reading, error);
    const table = stoppedTable(failure);
    if (table !== undefined && failure instanceof RowsiftError) {
      if (this.watched.delete(table)) yield { kind: "stop", table, error: failure };
      return;
    }
    const gaveWay = hasCode(failure, "TABLE_BUSY") || (error instanceof StatementError && error.gaveWay);
    if (!gaveWay || progress.midway) throw failure;
    this.log.warn({ table: progress.reading }, "Waiting for another session's lock or DDL in SQL Server");
    if (progress.reached.size === 0) yield { kind: "commit", position: positionOf(place) };
    await this.rest(BUSY_PAUSE_MILLISECONDS);
  }

  private async *poll(from: Place, progress: Progress): AsyncGenerator<StreamEvent, Place> {
    const { session, begin, release } = await this.pool.borrow();
    try {
      const database = await describeDatabase(session);
      checkHistory(from, database);
      await begin();
      const version = await snapshotVersion(session);
      const valid = yield* this.validate(session, from, progress);
      const behind = valid.filter(({ since }) => since < version);
      for (const backlog of await withChanges(session, behind)) {
        yield* this.readTable(session, backlog, progress);
        progress.reached.set(backlog.layout.table.id, version);
      }
      return { version, fork: database.fork };
    } finally {
      await release();
    }
  }

  /** Runs inside the snapshot: DDL that comes later makes the server refuse to read the table. */
  private async *validate(
    session: Session,
    from: Place,
    progress: Progress,
  ): AsyncGenerator<StreamEvent, Backlog[]> {
    this.unchecked = false;
    const selections = [...this.watched.values()];
    const origins = selections.map(({ table }) => table.origin);
    const catalogue = await describeTables(session, origins);
    const valid = [];
    for (const selection of selections) {
      const { id, origin } = selection.table;
      if (!this.watched.has(id)) continue;
      progress.reading = id;
      const backlog = { layout: new Layout(selection), since: progress.reached.get(id) ?? from.version };
      const reason = await staleness(session, backlog, catalogue.get(origin));
      if (reason) yield this.stale(id, reason);
      else valid.push(backlog);
    }
    progress.reading = undefined;
    return valid;
  }

  private async *readTable(
    session: Session,
    backlog: Backlog,
    progress: Progress,
  ): AsyncGenerator<StreamEvent> {
    const { id } = backlog.layout.table;
    if (!this.watched.has(id)) return;
    progress.reading = id;
    if (this.pool.address.respelledKeys === "reload" && (await mayBeRespelled(session, backlog))) {
      yield this.stale(id, RESPELLED);
      return;
    }
    for await (const batch of changesOf(session, backlog)) {
      progress.midway = true;
      if (this.watched.has(id)) yield { kind: "rows", table: id, batch };
    }
    progress.midway = false;
  }

  private stale(table: TableId, reason: string): StreamEvent {
    this.watched.delete(table);
    this.log.warn({ table }, `Change tracking cannot keep ${table} right: ${reason}`);
    return { kind: "stale", table };
  }

  private async rest(milliseconds: number): Promise<void> {
    if (this.signal.aborted) return;
    this.pause = new AbortController();
    // A mark or the end cuts it short.
    await sleep(milliseconds, undefined, { signal: this.pause.signal }).catch(() => {});
  }
}

/** Why a table's tracked changes no longer tell all that happened to it, if so. */
async function staleness(session: Session, backlog: Backlog, now?: Described): Promise<string | undefined> {
  const { layout, since } = backlog;
  const difference = differenceOf(layout.table, now?.table);
  if (difference) return difference;
  if (now?.validFrom === undefined || now.missingGrants.length > 0) return "its changes may not be read";
  if (since < now.validFrom) return "its changes were cleaned up before they were read";
  const { populated, begin } = factsOf(layout.table);
  if (populated && begin === `${since}` && !(await hasOlderRow(session, backlog))) {
    return "all its rows are gone, as after a TRUNCATE";
  }
  return undefined;
}

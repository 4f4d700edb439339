import type { Batch } from "../../model/batch.ts";
import type { DestinationOptions } from "../../model/connector.ts";
import type { Commit, Destination, QueryResult, TableStep, Write } from "../../model/destination.ts";
import { type RowsiftError, stoppedTable } from "../../model/errors.ts";
import type { Position } from "../../model/source.ts";
import type { Checkpoint, State } from "../../model/state.ts";
import type { TableId, Target } from "../../model/table.ts";
import type { LogicalType, Storage } from "../../model/types.ts";
import { findOccupant } from "./adoption.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import { forTable } from "./errors.ts";
import { activeJournal, currentTarget, type Layout, SEQUENCE } from "./layout.ts";
import { mergeWindow, scanMerged } from "./merge.ts";
import { Reduction } from "./reduction.ts";
import { type Entry, type Progress, StateStore, type Stored } from "./state-store.ts";
import { Steps } from "./steps.ts";

const NO_LAYOUT: Layout = { journals: [], base: 0 };

/** A destination in any SQL database: journals, merges and state, each commit fenced by the epoch. */
export class SqlDestination implements Destination {
  readonly identifiers: Destination["identifiers"];
  private readonly states: StateStore;
  /** As committed. Present after a claim. */
  private claimed?: Stored;

  constructor(
    private readonly dialect: Dialect,
    options: DestinationOptions,
  ) {
    this.identifiers = dialect.identifiers;
    this.states = new StateStore(dialect, options.pipeline, options.endpoint.stateSchema);
  }

  store(type: LogicalType, role: { key: boolean }): Storage {
    return this.dialect.store(type, role);
  }

  async readState(): Promise<State | undefined> {
    const stored = await this.reading((session) => session && this.states.read(session));
    return stored && toState(stored);
  }

  inspect(targets: Target[]): Promise<Map<TableId, RowsiftError>> {
    return this.reading(async (session) => {
      const stored = this.claimed ?? (session && (await this.states.read(session)));
      const problems = new Map<TableId, RowsiftError>();
      for (const target of targets) {
        const layout = stored?.entries.get(target.id)?.layout;
        await forTable(target.id, () => findOccupant(this.dialect, session, target, layout)).catch(
          (error: unknown) => {
            if (!stoppedTable(error)) throw error;
            problems.set(target.id, error as RowsiftError);
          },
        );
      }
      return problems;
    });
  }

  async claim(fresh: Checkpoint, epoch?: number): Promise<State> {
    const { quoteName, quoteTable } = this.dialect;
    this.claimed = await this.writing(async (session) => {
      const stored = await this.states.claim(session, fresh, epoch);
      const { checkpoint, pending } = stored.progress;
      for (const [table, last] of Object.entries(pending)) {
        const journal = activeJournal((stored.entries.get(table) as Entry).layout);
        if (last <= checkpoint.sequence || !(await session.describe(journal))) continue;
        await session.run(
          `delete from ${quoteTable(journal)} where ${quoteName(SEQUENCE)} > ${checkpoint.sequence}`,
        );
        pending[table] = checkpoint.sequence;
      }
      return stored;
    });
    return toState(this.claimed);
  }

  reshape(steps: TableStep[]): Promise<void> {
    return this.commit(async (session, progress, entries) => {
      for (const step of steps) {
        const { id } = step.state;
        const layout = await forTable(id, () =>
          new Steps(this.dialect, session, progress).take(step, this.layout(id)),
        );
        entries.push({ state: step.state, layout });
        if (step.kind !== "alter") delete progress.pending[id];
      }
    });
  }

  async append({ writes, checkpoint, tables }: Commit): Promise<Position | undefined> {
    const groups = new Map<string, Write[]>();
    for (const write of writes) {
      const group = groups.get(write.kind + write.table);
      if (group) group.push(write);
      else groups.set(write.kind + write.table, [write]);
    }
    await this.commit(async (session, progress, entries) => {
      for (const group of groups.values()) {
        const last = group[group.length - 1];
        const layout = this.layout(last.table);
        const into = last.kind === "loaded" && layout.shadow ? layout.shadow.table : activeJournal(layout);
        await forTable(last.table, () => session.load(into, currentTarget(layout).columns, group));
        if (last.kind === "changes") progress.pending[last.table] = last.sequence + last.batch.rows - 1;
      }
      progress.checkpoint = checkpoint;
      entries.push(...tables.map((state) => ({ state, layout: this.layout(state.id) })));
    });
    return checkpoint.position;
  }

  async merge(): Promise<boolean> {
    const { progress: stored, entries } = this.claimed as Stored;
    const cut = stored.checkpoint.mergeable;
    const due = Object.keys(stored.pending)
      .map((table) => entries.get(table) as Entry)
      .filter(({ layout }) => !layout.shadow);
    if (due.length === 0 || cut <= stored.merged) return false;
    await this.commit(async (session, progress) => {
      for (const { state, layout } of due) {
        const upTo = Math.min(cut, state.stoppedAt ?? cut);
        await forTable(state.id, () => mergeWindow(session, this.unmerged(layout, progress, upTo), "any"));
        if (progress.pending[state.id] <= cut) delete progress.pending[state.id];
      }
      progress.merged = cut;
    });
    return true;
  }

  async *scan(table: TableId, columns: number[]): AsyncGenerator<Batch> {
    const lent = await this.dialect.open("read");
    if (!lent) return;
    let batches: AsyncGenerator<Batch> | undefined;
    try {
      const { progress, entries } = this.claimed ?? ((await this.states.read(lent.session)) as Stored);
      const window = this.unmerged((entries.get(table) as Entry).layout, progress, Number.MAX_SAFE_INTEGER);
      const scanning = scanMerged(lent.session, window, columns);
      batches = scanning;
      for (;;) {
        const next = await forTable(table, () => scanning.next());
        if (next.done) return;
        yield next.value;
      }
    } finally {
      await batches?.return(undefined);
      lent.release();
    }
  }

  query(sql: string): Promise<QueryResult> {
    return this.dialect.query(sql);
  }

  close(): Promise<void> {
    return this.dialect.close();
  }

  private layout(table: TableId): Layout {
    return this.claimed?.entries.get(table)?.layout ?? NO_LAYOUT;
  }

  /** The table's unmerged changes. A shadow has had none merged. */
  private unmerged(layout: Layout, progress: Progress, upTo: number): Reduction {
    const target = currentTarget(layout);
    const after = layout.shadow ? 0 : Math.max(layout.base, progress.merged);
    const window = {
      target,
      table: layout.shadow?.table ?? target,
      journal: activeJournal(layout),
      after,
      upTo,
    };
    return new Reduction(this.dialect, window);
  }

  /** `work` edits the progress and lists the entries that change. Both are stored in its transaction. */
  private async commit(
    work: (session: SqlSession, progress: Progress, entries: Entry[]) => Promise<void>,
  ): Promise<void> {
    const claimed = this.claimed as Stored;
    const changed = await this.writing(async (session) => {
      const progress = { ...claimed.progress, pending: { ...claimed.progress.pending } };
      const entries: Entry[] = [];
      await work(session, progress, entries);
      await this.states.write(session, claimed.epoch, progress, entries);
      return { progress, entries };
    });
    claimed.progress = changed.progress;
    for (const entry of changed.entries) claimed.entries.set(entry.state.id, entry);
  }

  private async writing<T>(work: (session: SqlSession) => Promise<T>): Promise<T> {
    const lent = await this.dialect.open("write");
    try {
      const session = lent?.session as SqlSession;
      return await session.transaction(() => work(session));
    } finally {
      lent?.release();
    }
  }

  private async reading<T>(work: (session: SqlSession | undefined) => Promise<T> | T): Promise<T> {
    const lent = await this.dialect.open("read");
    try {
      return await work(lent?.session);
    } finally {
      lent?.release();
    }
  }
}

function toState({ epoch, progress, entries }: Stored): State {
  return { epoch, checkpoint: progress.checkpoint, tables: [...entries.values()].map(({ state }) => state) };
}

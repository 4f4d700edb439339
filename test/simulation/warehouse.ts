import { type Batch, Op, rowAt } from "../../src/model/batch.ts";
import type { Commit, TableStep } from "../../src/model/destination.ts";
import type { Checkpoint, State, TableState } from "../../src/model/state.ts";
import type { Target } from "../../src/model/table.ts";
import type { Cells } from "./database.ts";

export interface Entry {
  sequence: number;
  op: Op;
  /** The id of the source's change, or 0 for a row that was read. */
  change: number;
  cells: Cells;
}

export interface Copy {
  state: TableState;
  /** What readers see. Soft-deleted rows are left out. */
  rows: Cells[];
  shadow?: Cells[];
  /** That of the shadow, if there is one. */
  target?: Target;
  /** Every generation's rows. Those after `base` count. */
  journal: Entry[];
  base: number;
  /** The key has been masked anew, so no old row can be kept. */
  forgetsKeys?: boolean;
}

export function cellsOf({ columns }: Target, batch: Batch): Cells[] {
  return Array.from({ length: batch.rows }, (_, row) =>
    Object.fromEntries(rowAt(batch, row).map((cell, place) => [columns[place].id, cell])),
  );
}

/** The destination's server: journals and merges in their plainest form. */
export class Warehouse {
  epoch = 0;
  checkpoint?: Checkpoint;
  merged = 0;
  readonly copies = new Map<string, Copy>();

  get state(): State | undefined {
    const { epoch, checkpoint } = this;
    const tables = [...this.copies.values()].map(({ state }) => state);
    return checkpoint && JSON.parse(JSON.stringify({ epoch, checkpoint, tables }));
  }

  claim(fresh: Checkpoint, epoch?: number): State {
    this.epoch = epoch ?? this.epoch + 1;
    this.checkpoint ??= fresh;
    const last = this.checkpoint.sequence;
    for (const copy of this.copies.values())
      copy.journal = copy.journal.filter(({ sequence }) => sequence <= last);
    return this.state as State;
  }

  append({ writes, checkpoint, tables }: Commit): void {
    for (const write of writes) {
      const copy = this.copies.get(write.table) as Copy;
      const { ops, times } = write.batch;
      for (const [row, cells] of cellsOf(copy.target as Target, write.batch).entries()) {
        if (write.kind === "loaded") (copy.shadow as Cells[]).push(cells);
        else
          copy.journal.push({
            sequence: write.sequence + row,
            op: ops[row] as Op,
            change: times[row],
            cells,
          });
      }
    }
    this.checkpoint = checkpoint;
    for (const state of tables) this.store(state);
  }

  reshape(step: TableStep): void {
    const { kind, state } = step;
    const copy = this.store(state);
    const { sequence } = this.checkpoint as Checkpoint;
    if (kind === "publish") {
      const loaded = this.applied(copy, sequence);
      const archived =
        state.target.archive && state.target.key.length > 0 && !copy.forgetsKeys ? copy.rows : [];
      copy.rows = [...archived.filter((old) => !loaded.some(({ id }) => id === old.id)), ...loaded];
      copy.forgetsKeys = false;
    } else if (step.kind === "load") copy.forgetsKeys ||= step.forget.includes("id");
    if (kind !== "alter") {
      copy.shadow = kind === "load" ? [] : undefined;
      copy.base = sequence;
    }
    copy.target = state.target;
  }

  merge(): boolean {
    const cut = (this.checkpoint as Checkpoint).mergeable;
    if (cut <= this.merged) return false;
    for (const copy of this.copies.values()) {
      if (copy.target && !copy.shadow)
        copy.rows = this.applied(copy, Math.min(cut, copy.state.stoppedAt ?? cut));
    }
    this.merged = cut;
    return true;
  }

  /** The table, or its shadow, as it would be with the journal merged up to here. */
  applied(copy: Copy, upTo: number): Cells[] {
    const { columns, key } = copy.target as Target;
    const after = copy.shadow ? copy.base : Math.max(copy.base, this.merged);
    const identity = key.length > 0 ? key.map((place) => columns[place]) : columns;
    let rows = [...(copy.shadow ?? copy.rows)];
    for (const { sequence, op, cells } of copy.journal) {
      if (sequence <= after || sequence > upTo) continue;
      const same = (row: Cells) => identity.every(({ id }) => (row[id] ?? null) === (cells[id] ?? null));
      const writes = op === Op.Insert || op === Op.Update;
      const stored = rows.findIndex(same);
      const old = rows[stored];
      if (op === Op.Truncate) rows = [];
      else if (key.length > 0) rows = rows.filter((row) => !same(row));
      else if (!writes && old) rows.splice(stored, 1);
      const filled = Object.entries(cells).map(([id, cell]) => [id, cell === undefined ? old?.[id] : cell]);
      if (writes) rows.push(Object.fromEntries(filled));
    }
    return rows;
  }

  private store(state: TableState): Copy {
    const copy = this.copies.get(state.id) ?? { state, rows: [], journal: [], base: 0 };
    this.copies.set(state.id, Object.assign(copy, { state }));
    return copy;
  }
}

import type { Batch } from "../../src/model/batch.ts";
import { batchOf } from "../../src/model/batch-builder.ts";
import type { Commit, Destination, TableStep } from "../../src/model/destination.ts";
import type { Checkpoint } from "../../src/model/state.ts";
import type { Target } from "../../src/model/table.ts";
import type { LogicalType } from "../../src/model/types.ts";
import type { Link, World } from "./link.ts";
import type { Oracle } from "./oracle.ts";
import type { Copy, Warehouse } from "./warehouse.ts";

/** Shows the oracle all that it is given, and every state that a reader could see. */
export class MemoryDestination implements Destination {
  readonly identifiers = "preserve";
  private busy = false;

  constructor(
    private readonly world: World,
    private readonly warehouse: Warehouse,
    private readonly link: Link,
    private readonly oracle: Oracle,
  ) {}

  store(type: LogicalType) {
    return { type, name: "text" };
  }

  readState() {
    return this.call("readState", [], () => this.warehouse.state);
  }

  inspect() {
    return this.call("inspect", [], () => new Map());
  }

  claim(fresh: Checkpoint, epoch?: number) {
    return this.call("claim", [], () => this.warehouse.claim(fresh, epoch));
  }

  reshape(steps: TableStep[]) {
    const tables = steps.map(({ state }) => state.id);
    return this.call(`reshape ${steps.map(({ kind }) => kind)}`, tables, () => {
      for (const step of steps) {
        this.oracle.reshaping(step);
        this.warehouse.reshape(step);
      }
      if (steps.some(({ kind }) => kind === "publish")) this.oracle.expectWhole();
    });
  }

  append(commit: Commit) {
    const sent = this.oracle.sending(commit);
    const tables = commit.writes.map(({ table }) => table);
    return this.call("append", tables, () => {
      this.oracle.appending(commit, () => this.warehouse.append(commit));
      sent();
      if (commit.merging && this.world.random.chance(0.2) && this.warehouse.merge())
        this.oracle.expectWhole();
      return commit.checkpoint.position;
    });
  }

  merge() {
    const { warehouse } = this;
    const due = [...warehouse.copies.values()].filter(
      ({ shadow, journal, state }) =>
        !shadow && Math.min(journal.at(-1)?.sequence ?? 0, state.stoppedAt ?? Infinity) > warehouse.merged,
    );
    const tables = due.map(({ state }) => state.id);
    return this.call("merge", tables, () => {
      const merged = warehouse.merge();
      if (merged) this.oracle.expectWhole();
      return merged;
    });
  }

  async *scan(table: string, wanted: number[]): AsyncGenerator<Batch> {
    const rows = await this.call("scan", [table], () => {
      const copy = this.warehouse.copies.get(table) as Copy;
      const { columns } = copy.target as Target;
      return this.warehouse
        .applied(copy, Infinity)
        .map((cells) => wanted.map((place) => cells[columns[place].id] ?? null));
    });
    while (rows.length > 0) yield batchOf(wanted.length, rows.splice(0, 5));
  }

  async close() {
    this.link.closed = true;
  }

  private async call<T>(what: string, tables: string[], act: () => T): Promise<T> {
    if (this.busy) this.world.violate("contract", `${what} was called during another call.`);
    this.busy = true;
    try {
      return await this.link.call(() => {
        this.world.trace?.(`${what} ${tables}`);
        for (const table of new Set(tables)) {
          const refusal = this.link.refusal(table);
          if (refusal) throw refusal;
        }
        return act();
      });
    } finally {
      this.busy = false;
    }
  }
}

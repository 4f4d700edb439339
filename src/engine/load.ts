import type { TablePlan } from "../filter/plan.ts";
import type { Batch } from "../model/batch.ts";
import { RowHasher } from "../sift/hash.ts";
import { type Context, record } from "./context.ts";
import { addKeys } from "./held-keys.ts";
import type { Job, Replica } from "./replica.ts";

/** Rows wait for the cursor that follows them, so that a crash can resume there. But not past this. */
const MOST_WAITING_BYTES = 32 << 20;

/** Reads a table into its shadow. */
export class Load implements Job {
  constructor(
    private readonly context: Context,
    private readonly replica: Replica,
  ) {}

  async round(milliseconds: number): Promise<boolean> {
    const { context, replica } = this;
    const plan = replica.plan as TablePlan;
    const hasher = new RowHasher(plan.target, plan.target.key);
    let load = replica.state.load ?? { progress: 0, rows: 0 };
    if (load.progress === 1) return true;

    let waiting: Batch[] = [];
    for await (const chunk of context.source.read(plan.selection, { cursor: load.cursor, milliseconds })) {
      if (replica.job !== this) return false;
      const { batch, nulled } = plan.deliver(chunk.batch);
      replica.counts.nulled += nulled;
      waiting.push(batch);
      const bytes = waiting.reduce((sum, each) => sum + each.bytes.length, 0);
      if (chunk.cursor === undefined && chunk.progress < 1 && bytes < MOST_WAITING_BYTES) continue;

      let { rows } = load;
      for (const each of waiting) {
        if (replica.held) addKeys(replica.held, hasher, each);
        context.outbox.addLoaded(replica.id, each);
        rows += each.rows;
      }
      waiting = [];
      // A table without a key is right only in step with the read's own snapshot, which a crash loses.
      const keyless = plan.selection.key.length === 0;
      load = { cursor: keyless ? undefined : chunk.cursor, progress: chunk.progress, rows };
      record(context, replica, { load });
      await context.outbox.room();
    }
    return load.progress === 1;
  }

  async finish(): Promise<void> {
    this.replica.catchingUp = false;
  }
}

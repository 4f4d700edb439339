import { setTimeout as sleep } from "node:timers/promises";
import type { Pool } from "../../drivers/postgres/pool.ts";

export const CURRENT_SNAPSHOT = "select pg_current_snapshot()::text as snapshot";

/** Which committed transactions a reader sees. Ids are the stream's 32-bit ones, which wrap around. */
export class Snapshot {
  readonly running: Set<number>;
  private readonly xmax: number;

  constructor(readonly text: string) {
    const [, xmax, running] = text.split(":");
    const narrow = (xid: string) => Number(BigInt.asIntN(32, BigInt(xid)));
    this.xmax = narrow(xmax);
    this.running = new Set(running ? running.split(",").map(narrow) : []);
  }

  static async take(pool: Pool): Promise<Snapshot> {
    const [{ snapshot }] = await pool.query<{ snapshot: string }>(CURRENT_SNAPSHOT);
    return new Snapshot(snapshot);
  }

  sees(xid: number): boolean {
    return ((xid - this.xmax) | 0) < 0 && !this.running.has(xid);
  }
}

/** A commit is streamed before it is visible while it waits for a synchronous standby. */
export class Visibility {
  private latest?: Snapshot;

  constructor(private readonly pool: Pool) {}

  async waitFor(xids: number[]): Promise<void> {
    for (let tries = 0; !xids.every((xid) => this.latest?.sees(xid)); tries++) {
      if (tries > 0) await sleep(Math.min(tries, 100));
      this.latest = await Snapshot.take(this.pool);
    }
  }
}

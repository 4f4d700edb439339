import type pg from "pg";
import { disconnect, lineOf } from "../../drivers/postgres/connect.ts";
import type { Pool } from "../../drivers/postgres/pool.ts";

const LOOK_MILLISECONDS = 500;

/**
 * Ends a read that keeps someone waiting. A read stays open for as long as the destination takes,
 * and an ALTER that queues behind its lock would stop every use of the table meanwhile.
 */
export class GiveWay {
  gaveWay = false;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly pool: Pool,
    private readonly reader: pg.Client,
  ) {
    this.lookLater();
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private lookLater(): void {
    // A failure here is met by the read or the stream as well.
    this.timer = setTimeout(() => this.look().catch(() => {}), LOOK_MILLISECONDS).unref();
  }

  private async look(): Promise<void> {
    const { pid } = lineOf(this.reader).backend;
    const waiting = await this.pool.query(
      "select from pg_locks where not granted and locktype = 'relation' and $1::int = any(pg_blocking_pids(pid))",
      [pid],
    );
    if (!this.timer) return;
    if (waiting.length === 0) return this.lookLater();
    this.gaveWay = true;
    // A scan that finds no rows to send would not notice a closed socket.
    await this.pool.query("select pg_terminate_backend($1)", [pid]).finally(() => disconnect(this.reader));
  }
}

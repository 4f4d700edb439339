import type pg from "pg";
import { type ConnectOptions, connect, disconnect } from "./connect.ts";
import { connectionLost, translate } from "./errors.ts";

/** Lends connections, and opens one more whenever all are in use. */
export class Pool {
  private readonly idle: pg.Client[] = [];
  private readonly all = new Set<pg.Client>();
  private closed = false;
  private readonly abort = () => this.close();

  constructor(readonly options: ConnectOptions) {
    options.signal.addEventListener("abort", this.abort);
  }

  async borrow(): Promise<pg.Client> {
    if (this.closed) throw connectionLost(this.options.side);
    // The server or a firewall may have closed one while it was idle.
    while (this.idle.at(-1)?.connection.stream.destroyed) this.all.delete(this.idle.pop() as pg.Client);
    const client = this.idle.pop() ?? (await connect(this.options));
    if (this.closed) {
      disconnect(client);
      throw connectionLost(this.options.side);
    }
    this.all.add(client);
    return client;
  }

  /** After a failure a connection may be broken or in a transaction, so it is not lent again. */
  giveBack(client: pg.Client, sound: boolean): void {
    if (sound && !this.closed) {
      this.idle.push(client);
    } else {
      this.all.delete(client);
      disconnect(client);
    }
  }

  /** `explain` may turn a driver's error into one of ours. The rest are translated as usual. */
  async use<T>(work: (client: pg.Client) => Promise<T>, explain?: (error: unknown) => unknown): Promise<T> {
    const client = await this.borrow();
    try {
      const result = await work(client);
      this.giveBack(client, true);
      return result;
    } catch (error) {
      this.giveBack(client, false);
      throw translate(explain?.(error) ?? error, this.options.side);
    }
  }

  query<Row extends pg.QueryResultRow>(
    sql: string,
    values?: unknown[],
    explain?: (error: unknown) => unknown,
  ): Promise<Row[]> {
    return this.use(async (client) => (await client.query<Row>(sql, values)).rows, explain);
  }

  close(): void {
    this.closed = true;
    this.options.signal.removeEventListener("abort", this.abort);
    // Saying goodbye keeps the server's log clean.
    for (const client of this.idle.splice(0)) {
      this.all.delete(client);
      client.end().catch(() => {});
      (client.connection.stream as { unref?: () => void }).unref?.();
    }
    for (const client of this.all) disconnect(client);
    this.all.clear();
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { type Bench, type Database, type Timing, timed } from "./case.ts";
import { ORDERS } from "./orders.ts";

/** The yardstick: PostgreSQL's own binary subscription to `orders`, on a second server. */
export class Subscription {
  private constructor(
    private readonly source: Database,
    readonly replica: Database,
  ) {}

  static async prepare(bench: Bench, source: Database): Promise<Subscription> {
    // By default the launcher rests for 5 s between starts of a worker, which would count against it.
    const replica = await bench.postgres({ wal_retrieve_retry_interval: "10ms", autovacuum: "off" });
    await replica.client.query(ORDERS);
    await source.client.query("create publication yardstick for table orders");
    return new Subscription(source, replica);
  }

  /** Copies the table, then pauses. */
  async load(): Promise<Timing> {
    const { client } = this.replica;
    const timing = await timed(async () => {
      await client.query(`create subscription yardstick connection '${this.source.url}'
        publication yardstick with (binary = true)`);
      await this.until("select from pg_subscription_rel where srsubstate in ('s', 'r')");
    });
    await this.until("select from pg_subscription_rel where srsubstate = 'r'");
    await this.pause();
    return timing;
  }

  /** Applies the changes up to `changeOrders`' last one, then pauses. */
  async catchUp(): Promise<Timing> {
    const timing = await timed(async () => {
      await this.replica.client.query("alter subscription yardstick enable");
      await this.until("select from orders where id = 0");
    });
    await this.pause();
    return timing;
  }

  private async pause(): Promise<void> {
    await this.replica.client.query("alter subscription yardstick disable");
    await this.until("select from pg_stat_subscription having count(pid) = 0");
    await this.replica.client.query("checkpoint");
  }

  private async until(sql: string): Promise<void> {
    while ((await this.replica.client.query(sql)).rowCount === 0) await sleep(10);
  }
}

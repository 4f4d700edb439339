import { setTimeout as sleep } from "node:timers/promises";
import { sqlState } from "../../drivers/postgres/errors.ts";
import type { Pool } from "../../drivers/postgres/pool.ts";
import { logGap, RowsiftError } from "../../model/errors.ts";
import { logEnd, parseLsn } from "./lsn.ts";
import type { Server } from "./server.ts";

interface SlotRow {
  confirmed: string | null;
  lost: boolean;
  ours: boolean;
  end: string;
}

export class Slot {
  constructor(
    private readonly pool: Pool,
    readonly name: string,
  ) {
    if (!/^[a-z0-9_]{1,63}$/.test(name)) {
      throw new RowsiftError({
        code: "SLOT_INVALID",
        cause: `"${name}" cannot name a slot.`,
        remedy: "Use up to 63 lower-case letters, digits and underscores.",
        usage: true,
      });
    }
  }

  /** Throws unless the log reaches back to `position` through this slot. */
  async expect(position: bigint): Promise<void> {
    const slot = await this.find();
    if (!slot) throw logGap(`Slot ${this.name} is gone.`);
    if (slot.lost) throw logGap(`The source invalidated slot ${this.name}, and removed log that it needed.`);
    if (!slot.confirmed || parseLsn(slot.confirmed) > position) {
      throw logGap(
        `Slot ${this.name} is ahead of the checkpoint: it was made anew, or someone else read it.`,
      );
    }
    if (parseLsn(slot.end) < position)
      throw logGap("The source's log ends before the checkpoint, as after a restore.");
  }

  /** Returns a position at the log's end, and whether the slot had to be made. */
  async start(server: Server): Promise<{ position: bigint; made: boolean }> {
    const slot = await this.find();
    if (slot?.confirmed && !slot.lost) {
      await this.outwaitTransactions();
      return { position: await logEnd(this.pool), made: false };
    }
    if (slot) await this.drop();
    const failover = server.version >= 170000 ? ", failover => true" : "";
    const lsn = await this.pool.use(
      async (client) => {
        // Making a slot waits for open transactions, and holds nobody up.
        await client.query("set lock_timeout = 0");
        const { rows } = await client.query<{ lsn: string }>(
          `select lsn from pg_create_logical_replication_slot($1, 'pgoutput'${failover})`,
          [this.name],
        );
        await client.query(this.pool.options.setup ?? "");
        return rows[0].lsn;
      },
      (error) => (sqlState(error) === "53400" ? noRoom() : undefined),
    );
    return { position: parseLsn(lsn), made: true };
  }

  async exists(): Promise<boolean> {
    return (await this.find()) !== undefined;
  }

  async drop(): Promise<void> {
    // A reader that has just gone may hold it a moment longer.
    for (let tries = 0; tries < 20; tries++) {
      const active = await this.pool.query(
        "select from pg_replication_slots where slot_name = $1 and active",
        [this.name],
      );
      if (active.length === 0) {
        await this.pool.query("select pg_drop_replication_slot($1)", [this.name]);
        return;
      }
      await sleep(100);
    }
    throw new RowsiftError({
      code: "SLOT_IN_USE",
      cause: `Another connection is reading slot ${this.name}.`,
      remedy: "Stop the process that runs this pipeline, then try again.",
      // It may be an earlier connection of ours, still waiting to make the slot.
      retry: true,
    });
  }

  private async find(): Promise<SlotRow | undefined> {
    const [slot] = await this.pool.query<SlotRow>(
      `select confirmed_flush_lsn as confirmed, pg_current_wal_insert_lsn() as end,
              coalesce(wal_status = 'lost', false) or to_jsonb(s) ->> 'invalidation_reason' is not null as lost,
              coalesce(plugin = 'pgoutput' and database = current_database(), false) as ours
       from pg_replication_slots s where slot_name = $1`,
      [this.name],
    );
    if (!slot || slot.ours) return slot;
    throw new RowsiftError({
      code: "SLOT_INVALID",
      cause: `Slot ${this.name} is not a pgoutput slot of this database.`,
      remedy: `Name another, or take "slot" out of the config to let rowsift make its own.`,
    });
  }

  /** A transaction older than the publication cannot be decoded through it. */
  private async outwaitTransactions(): Promise<void> {
    const [{ xid }] = await this.pool.query<{ xid: string }>("select pg_current_xact_id()::text as xid");
    const older = "select where pg_snapshot_xmin(pg_current_snapshot()) < $1::xid8";
    while ((await this.pool.query(older, [xid])).length > 0) await sleep(100);
  }
}

export function noRoom(): RowsiftError {
  return new RowsiftError({
    code: "NO_FREE_SLOT",
    cause: "All the source's replication slots are taken.",
    remedy: "Drop one that is unused (see pg_replication_slots), or raise max_replication_slots and restart.",
  });
}

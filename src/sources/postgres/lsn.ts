import type { Pool } from "../../drivers/postgres/pool.ts";
import type { Position } from "../../model/source.ts";

export function parseLsn(text: string): bigint {
  const [high, low] = text.split("/");
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

export function formatLsn(lsn: bigint): Position {
  return `${(lsn >> 32n).toString(16)}/${(lsn & 0xffff_ffffn).toString(16)}`.toUpperCase() as Position;
}

/**
 * A place past every commit so far, which the stream is sure to reach. The stream sees only flushed
 * log, and asynchronous commits are visible before that, so an empty message forces the flush.
 */
export async function logEnd(pool: Pool): Promise<bigint> {
  const [{ lsn }] = await pool.query<{ lsn: string }>(`
    select case when pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn()
                then pg_logical_emit_message(true, 'rowsift', '')
                else pg_current_wal_flush_lsn() end as lsn`);
  return parseLsn(lsn);
}

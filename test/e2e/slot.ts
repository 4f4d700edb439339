import { expect } from "vitest";
import type { PostgresTestSource } from "../support/sources/postgres.ts";

export async function logEnd(source: PostgresTestSource): Promise<string> {
  return (await source.admin.value("select pg_current_wal_lsn()")) as string;
}

/** Evaluates an expression over this database's row of `pg_replication_slots`. */
export function ofSlot(source: PostgresTestSource, expression: string): Promise<string | null> {
  return source.admin.value(
    `select ${expression} from pg_replication_slots where database = current_database()`,
  );
}

/** Waits until the slot no longer needs anything that has been logged so far. */
export async function expectLogReleased(source: PostgresTestSource): Promise<void> {
  const end = await logEnd(source);
  await expect.poll(() => ofSlot(source, `confirmed_flush_lsn >= '${end}'`)).toBe("t");
}

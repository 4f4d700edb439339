import { setTimeout as sleep } from "node:timers/promises";
import type { Pool } from "../../drivers/postgres/pool.ts";
import type { OwnPublications } from "./publications.ts";
import { refuseToBeSynchronous } from "./server.ts";

const GUARD_MILLISECONDS = 1000;

/**
 * Looks for the two changes on the source that turn rowsift against the application's writes.
 * It runs beside the stream, which can be held up for any time. It throws at the latest when the pool closes.
 */
export async function guard(pool: Pool, publications: OwnPublications | undefined): Promise<never> {
  for (;;) {
    const [{ names }] = await pool.query<{ names: string }>(
      "select current_setting('synchronous_standby_names') as names",
    );
    refuseToBeSynchronous(names);
    await publications?.removeUnidentified();
    await sleep(GUARD_MILLISECONDS, undefined, { ref: false });
  }
}

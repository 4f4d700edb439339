import type pg from "pg";
import { type ConnectOptions, connect } from "../../drivers/postgres/connect.ts";
import { translate } from "../../drivers/postgres/errors.ts";
import { logGap } from "../../model/errors.ts";
import { parseLsn } from "./lsn.ts";

/** Which log a position is in. After a failover or a restore, the same numbers name other changes. */
export interface Lineage {
  system: string;
  timeline: number;
}

/** Takes a replication connection. */
export async function identify(client: pg.Client): Promise<Lineage> {
  const [{ systemid, timeline }] = (await client.query("IDENTIFY_SYSTEM")).rows;
  return { system: systemid, timeline: Number(timeline) };
}

/** The server's present lineage. Throws `logGap` unless its log contains the checkpoint. */
export async function traceLineage(
  options: ConnectOptions,
  checkpoint?: Lineage & { lsn: bigint },
): Promise<Lineage> {
  const client = await connect({ ...options, replication: true });
  try {
    const now = await identify(client);
    if (!checkpoint) return now;
    if (now.system !== checkpoint.system) throw logGap("The source is another cluster than before.");
    if (now.timeline !== checkpoint.timeline) {
      const fork = await forkFrom(client, checkpoint.timeline, now.timeline);
      if (fork === undefined || fork < checkpoint.lsn) {
        throw logGap("The source was promoted or restored without changes that rowsift had already read.");
      }
    }
    return now;
  } catch (error) {
    throw translate(error, "source");
  } finally {
    client.end().catch(() => {});
  }
}

/** Where the present timeline's history left an earlier one, if it was ever on it. */
async function forkFrom(client: pg.Client, earlier: number, present: number): Promise<bigint | undefined> {
  if (present < earlier) return undefined;
  const [{ content }] = (await client.query(`TIMELINE_HISTORY ${present}`)).rows;
  const lsn = new RegExp(`^${earlier}\\t(\\S+)`, "m").exec(content)?.[1];
  return lsn === undefined ? undefined : parseLsn(lsn);
}

import { connect } from "../../drivers/postgres/connect.ts";
import type { Pool } from "../../drivers/postgres/pool.ts";
import { type Finding, findingOf } from "../../model/finding.ts";
import type { Backlog, Position } from "../../model/source.ts";
import { parseLsn } from "./lsn.ts";
import { noRoom, type Slot } from "./slot.ts";

export async function preflight(pool: Pool, slot: Slot, position: Position | undefined): Promise<Finding[]> {
  const [{ full, unbounded }] = await pool.query<{ full: boolean; unbounded: boolean }>(`
    select count(*) >= current_setting('max_replication_slots')::int as full,
           current_setting('max_slot_wal_keep_size') = '-1' as unbounded
    from pg_replication_slots`);
  const limit = "a limit on the WAL that slots keep";
  return [
    await findingOf("a replication connection", async () =>
      (await connect({ ...pool.options, replication: true })).end(),
    ),
    await (position
      ? findingOf(`slot ${slot.name} reaches the checkpoint`, () => slot.expect(parseLsn(position)))
      : findingOf("a free replication slot", async () => {
          if (full && !(await slot.exists())) throw noRoom();
        })),
    unbounded
      ? { subject: limit, outcome: "warning", problem: WAL_UNBOUNDED }
      : { subject: limit, outcome: "ok" },
  ];
}

const WAL_UNBOUNDED = {
  code: "WAL_UNBOUNDED",
  cause: "While rowsift is stopped, its slot keeps WAL until the source's disk is full.",
  remedy: "Set max_slot_wal_keep_size to what that disk can spare.",
};

export async function backlog(pool: Pool, own: Slot, position: Position | undefined): Promise<Backlog> {
  const [{ end }] = await pool.query<{ end: string }>("select pg_current_wal_lsn() as end");
  const slots = await pool.query<{ name: string; active: boolean; start: string | null }>(`
    select slot_name as name, active, case when wal_status <> 'lost' then restart_lsn end as start
    from pg_replication_slots order by 1`);
  const bytesAfter = (lsn: string) => Math.max(0, Number(parseLsn(end) - parseLsn(lsn)));
  return {
    bytes: position && bytesAfter(position),
    slots: slots.map(({ name, active, start }) => ({
      name,
      own: name === own.name,
      active,
      retainedBytes: start ? bytesAfter(start) : undefined,
    })),
  };
}

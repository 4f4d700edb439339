import { setTimeout as sleep } from "node:timers/promises";
import { LOCK_TIMEOUT, sqlState } from "../../drivers/postgres/errors.ts";
import type { Pool } from "../../drivers/postgres/pool.ts";
import { quoteName, quoteTable } from "../../drivers/postgres/quote.ts";
import type { Log } from "../../model/connector.ts";
import { hasCode, RowsiftError, stoppedTable, tableBusy } from "../../model/errors.ts";
import type { Table, TableId, TableName } from "../../model/table.ts";
import { fingerprintOf } from "./definition.ts";
import { IDENTITY_INDEX } from "./facts.ts";

/**
 * The two publications that rowsift makes. Neither has a row filter or a column list, and a table
 * with no identity goes only in the one for inserts: anything else makes the application's writes fail.
 */
export class OwnPublications {
  readonly names: [changes: string, inserts: string];

  constructor(
    private readonly pool: Pool,
    prefix: string,
    private readonly version: number,
  ) {
    this.names = [prefix, `${prefix}_inserts`];
  }

  async existing(): Promise<string[]> {
    const rows = await this.pool.query<{ name: string }>(
      "select pubname as name from pg_publication where pubname = any($1::name[]) order by 1",
      [this.names],
    );
    return rows.map(({ name }) => name);
  }

  async create(): Promise<void> {
    const existing = await this.existing();
    const generated = this.version >= 180000 ? ", publish_generated_columns = stored" : "";
    for (const [place, operations] of ["insert, update, delete, truncate", "insert, truncate"].entries()) {
      if (existing.includes(this.names[place])) continue;
      await this.pool.query(
        `create publication ${quoteName(this.names[place])}
         with (publish = '${operations}', publish_via_partition_root = true${generated})`,
      );
    }
  }

  async drop(name: string): Promise<void> {
    await this.pool.query(`drop publication if exists ${quoteName(name)}`);
  }

  async add(tables: Table[]): Promise<Map<TableId, RowsiftError>> {
    const problems = new Map<TableId, RowsiftError>();
    const members = await this.members(tables);
    for (const table of tables) {
      const wanted = this.names[table.oldRows === "none" ? 1 : 0];
      const current = members.filter(({ oid }) => oid === fingerprintOf(table).oid);
      try {
        for (const member of current) {
          if (member.publication !== wanted) await this.alter(member.publication, "drop", member, table.id);
        }
        if (!current.some(({ publication }) => publication === wanted))
          await this.alter(wanted, "add", table, table.id);
      } catch (error) {
        if (!stoppedTable(error)) throw error;
        problems.set(table.id, error as RowsiftError);
      }
    }
    return problems;
  }

  async remove(tables: Table[]): Promise<void> {
    for (const member of await this.members(tables)) {
      await this.alter(member.publication, "drop", member, member.name).catch((error: unknown) => {
        if (!stoppedTable(error)) throw error;
      });
    }
  }

  /** Unpublishes tables whose updates now fail, as they or a partition have no identity. One try each. */
  async removeUnidentified(): Promise<void> {
    const tables = await this.pool.query<TableName>(
      `with recursive tree(root, oid) as (
         select r.prrelid, r.prrelid from pg_publication p join pg_publication_rel r on r.prpubid = p.oid
         where p.pubname = $1
         union all select tree.root, i.inhrelid from tree join pg_class c using (oid)
         join pg_inherits i on i.inhparent = tree.oid where c.relkind = 'p')
       select distinct n.nspname as schema, c.relname as name
       from tree join pg_class m using (oid)
       join pg_class c on c.oid = tree.root join pg_namespace n on n.oid = c.relnamespace
       where m.relkind = 'r' and m.relreplident <> 'f'
         and not exists (select from pg_index i where i.indrelid = m.oid and ${IDENTITY_INDEX})`,
      [this.names[0]],
    );
    for (const table of tables) {
      // The next look finds it again, unless someone else has removed it.
      await this.pool.query(alteration(this.names[0], "drop", table)).catch(() => {});
    }
  }

  /** By OID, as a table may have been renamed. */
  private members(tables: Table[]) {
    return this.pool.query<TableName & { oid: number; publication: string }>(
      `select c.oid, n.nspname as schema, c.relname as name, p.pubname as publication
       from pg_publication p join pg_publication_rel r on r.prpubid = p.oid
       join pg_class c on c.oid = r.prrelid join pg_namespace n on n.oid = c.relnamespace
       where p.pubname = any($1::name[]) and c.oid = any($2::oid[])`,
      [this.names, tables.map((table) => fingerprintOf(table).oid)],
    );
  }

  /** One table to a statement, so that it never holds one lock while it waits for another. */
  private async alter(
    publication: string,
    verb: "add" | "drop",
    name: TableName,
    table: TableId,
  ): Promise<void> {
    const explain = (error: unknown) => {
      const state = sqlState(error);
      if (state === LOCK_TIMEOUT) return tableBusy(table);
      if (!state?.startsWith("42") && state !== "22023") return undefined;
      return new RowsiftError({
        code: "NOT_PUBLISHED",
        scope: { table },
        cause: `The source would not ${verb} ${table} in publication ${publication} (SQLSTATE ${state}).`,
        remedy: "Check that the table exists and that rowsift's role owns it.",
      });
    };
    for (;;) {
      try {
        await this.pool.query(alteration(publication, verb, name), [], explain);
        return;
      } catch (error) {
        if (!hasCode(error, "TABLE_BUSY")) throw error;
        await sleep(500);
      }
    }
  }
}

function alteration(publication: string, verb: "add" | "drop", table: TableName): string {
  return `alter publication ${quoteName(publication)} ${verb} table only ${quoteTable(table)}`;
}

/** A transaction that was writing when its table was published streams only its later rows. */
export async function outwaitWriters(pool: Pool, tables: Table[], log: Log): Promise<void> {
  const oids = tables.map(fingerprintOf).flatMap(({ oid, files }) => [oid, ...Object.keys(files)]);
  const writers = (among: string[] | null) =>
    pool.query<{ id: string; pid: number | null }>(
      `select distinct virtualtransaction as id, pid from pg_locks
       where database = (select oid from pg_database where datname = current_database())
         and relation = any($1::oid[]) and granted and mode = 'RowExclusiveLock'
         and ($2::text[] is null or virtualtransaction = any($2))`,
      [oids, among],
    );
  let open = await writers(null);
  for (let tries = 1; open.length > 0; tries++) {
    if (tries === 20)
      log.info({ pids: open.map(({ pid }) => pid) }, "waiting for open transactions on the source");
    await sleep(Math.min(10 * tries, 500));
    open = await writers(open.map(({ id }) => id));
  }
}

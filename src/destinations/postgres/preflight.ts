import type { Pool } from "../../drivers/postgres/pool.ts";
import { quoteName, quoteTable } from "../../drivers/postgres/quote.ts";
import type { Finding } from "../../model/finding.ts";
import { type TableName, tableId } from "../../model/table.ts";
import { missingGrant } from "../sql/errors.ts";

interface Rights {
  role: string;
  database: string;
  temporary: boolean;
  /** Null where there is no such schema, or table. */
  inSchema: boolean | null;
  inDatabase: boolean;
  onTable: boolean | null;
}

export async function preflight(pool: Pool, tables: TableName[]): Promise<Finding[]> {
  const rights = await pool.query<Rights>(
    `select quote_ident(current_user) as role, quote_ident(current_database()) as database,
            has_database_privilege(current_database(), 'temporary') as temporary,
            has_database_privilege(current_database(), 'create') as "inDatabase",
            has_schema_privilege(n.oid, 'usage') and has_schema_privilege(n.oid, 'create') as "inSchema",
            (select bool_and(has_table_privilege(c.oid, each)) from unnest('{select,insert,update,delete}'::text[]) each) as "onTable"
     from unnest($1::text[], $2::text[]) with ordinality wanted(schema, name, place)
     left join pg_namespace n on n.nspname = wanted.schema
     left join pg_class c on c.relnamespace = n.oid and c.relname = wanted.name order by place`,
    [tables.map(({ schema }) => schema), tables.map(({ name }) => name)],
  );
  const subject = "destination grants";
  const missing = new Map<string, string>();
  for (const [place, { role, database, temporary, inSchema, inDatabase, onTable }] of rights.entries()) {
    const table = tables[place];
    const lacks = (what: string, grant: string) =>
      missing.set(`GRANT ${grant} TO ${role};`, `Role ${role} cannot ${what}.`);
    if (!temporary) lacks("make temporary tables", `TEMPORARY ON DATABASE ${database}`);
    if (inSchema === null && !inDatabase)
      lacks(`create schema ${table.schema}`, `CREATE ON DATABASE ${database}`);
    if (inSchema === false)
      lacks(`create tables in ${table.schema}`, `USAGE, CREATE ON SCHEMA ${quoteName(table.schema)}`);
    if (onTable === false)
      lacks(`write to ${tableId(table)}`, `SELECT, INSERT, UPDATE, DELETE ON ${quoteTable(table)}`);
  }
  if (missing.size === 0) return [{ subject, outcome: "ok" }];
  return [...missing].map(([sql, cause]) => missingGrant(subject, cause, sql));
}

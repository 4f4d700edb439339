import { APPLICATION_NAME } from "../../drivers/postgres/connect.ts";
import type { Pool } from "../../drivers/postgres/pool.ts";
import { quoteName } from "../../drivers/postgres/quote.ts";
import { RowsiftError } from "../../model/errors.ts";
import { createPublication } from "./owner-sql.ts";

export interface Server {
  version: number;
  user: string;
  database: string;
  defaultSchema: string;
  timeZone: string;
}

interface ServerRow extends Server {
  walLevel: string;
  standby: boolean;
  standbyNames: string;
  mayReplicate: boolean;
  mayCreate: boolean;
  publicationExists: boolean;
  /** The cloud provider's administrator role, if it has one. */
  provider: string | null;
}

/** Throws unless this server and role can replicate. */
export async function inspectServer(
  pool: Pool,
  publication: string | undefined,
  tolerate?: (problem: RowsiftError) => void,
): Promise<Server> {
  const [server] = await pool.query<ServerRow>(
    `select current_setting('server_version_num')::int as version, current_user as user,
            current_database() as database, coalesce(current_schema(), 'public') as "defaultSchema",
            (select reset_val from pg_settings where name = 'TimeZone') as "timeZone",
            current_setting('wal_level') as "walLevel", pg_is_in_recovery() as standby,
            current_setting('synchronous_standby_names') as "standbyNames",
            exists (select from pg_roles where rolname = current_user and (rolsuper or rolreplication)
                    or rolname = 'rds_replication' and pg_has_role(oid, 'member')) as "mayReplicate",
            has_database_privilege(current_database(), 'create') as "mayCreate",
            (select min(rolname) from pg_roles
             where rolname in ('rds_superuser', 'cloudsqlsuperuser', 'azure_pg_admin')) as provider,
            exists (select from pg_publication where pubname = $1) as "publicationExists"`,
    [publication],
  );
  const role = quoteName(server.user);
  const refuse = (code: string, cause: string, remedy: string, statement?: string) => {
    const problem = new RowsiftError({ code, cause, remedy, sql: statement ? [statement] : undefined });
    if (!tolerate) throw problem;
    tolerate(problem);
  };
  if (server.standby) {
    throw new RowsiftError({
      code: "SOURCE_IS_STANDBY",
      cause: "The source is a standby server.",
      remedy: "Point the source URL at the primary.",
      // In a failover, the address can move before the promotion.
      retry: true,
    });
  }
  if (server.walLevel !== "logical") {
    refuse(
      "WAL_LEVEL",
      `The source has wal_level = ${server.walLevel}, so its log does not carry rows.`,
      "Run ALTER SYSTEM SET wal_level = logical; and restart it. On RDS and Aurora set rds.logical_replication to 1, on Cloud SQL cloudsql.logical_decoding to on, and on Azure the wal_level server parameter.",
      server.provider ? undefined : "ALTER SYSTEM SET wal_level = logical;",
    );
  }
  if (!server.mayReplicate) {
    refuse(
      "GRANT_MISSING",
      `Role ${role} may not read the source's log.`,
      `Run: ALTER ROLE ${role} REPLICATION; (on RDS and Aurora: GRANT rds_replication TO ${role};)`,
      server.provider === "rds_superuser"
        ? `GRANT rds_replication TO ${role};`
        : `ALTER ROLE ${role} REPLICATION;`,
    );
  }
  refuseToBeSynchronous(server.standbyNames);
  if (publication && !server.publicationExists) {
    refuse(
      "PUBLICATION_MISSING",
      `Database ${server.database} has no publication ${publication}.`,
      `Have the tables' owner create it, or take "publication" out of the config to let rowsift make its own.`,
      createPublication(publication),
    );
  }
  if (!publication && !server.mayCreate) {
    refuse(
      "GRANT_MISSING",
      `Role ${role} may not create a publication in database ${server.database}.`,
      `Run GRANT CREATE ON DATABASE ${quoteName(server.database)} TO ${role}; or have the tables' owner create one, and name it as "publication" under source.`,
      `GRANT CREATE ON DATABASE ${quoteName(server.database)} TO ${role};`,
    );
  }
  return server;
}

/** As a synchronous standby, rowsift would make every commit on the source wait for the destination. */
export function refuseToBeSynchronous(standbyNames: string): void {
  const names = standbyNames.toLowerCase().split(/[\s,()"]+/);
  if (!names.includes("*") && !names.includes(APPLICATION_NAME)) return;
  throw new RowsiftError({
    code: "SYNCHRONOUS_STANDBY",
    cause: `The source's synchronous_standby_names (${standbyNames}) matches rowsift's connection, so commits would wait for it.`,
    remedy: "List the real standbys by name in that setting, and reload the server.",
  });
}

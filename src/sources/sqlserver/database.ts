import { quoteName } from "../../drivers/sqlserver/quote.ts";
import type { Session } from "../../drivers/sqlserver/session.ts";
import { logGap, RowsiftError } from "../../model/errors.ts";
import type { Position } from "../../model/source.ts";

const AZURE_SQL_DATABASE = "5";

const DESCRIBE = `SELECT d.name, SCHEMA_NAME(), USER_NAME(), CONVERT(int, SERVERPROPERTY('EngineEdition')),
  d.snapshot_isolation_state, CONVERT(nvarchar(20), CHANGE_TRACKING_CURRENT_VERSION())
FROM sys.databases AS d WHERE d.name = DB_NAME()`;

const FORK = `SELECT CONVERT(nvarchar(36), recovery_fork_guid)
FROM sys.database_recovery_status WHERE database_id = DB_ID()`;

/** A version means something only within one history of the database, which a restore ends. */
export interface Place {
  version: bigint;
  /** The recovery fork. Empty where the server does not tell it. */
  fork: string;
}

export interface Database extends Place {
  defaultSchema: string;
  user: string;
  /** False only where a problem was tolerated. */
  ready: boolean;
}

export function positionOf({ version, fork }: Place): Position {
  return `${version}@${fork}` as Position;
}

export function placeOf(position: Position): Place {
  const parts = /^(\d+)@(.*)$/.exec(position);
  if (!parts) throw logGap("The saved position is not one of SQL Server's.");
  return { version: BigInt(parts[1]), fork: parts[2] };
}

/** Throws unless the database can be replicated. */
export async function describeDatabase(
  session: Session,
  tolerate?: (problem: RowsiftError) => void,
): Promise<Database> {
  const [[name, schema, user, edition, snapshots, version]] = await session.query({ sql: DESCRIBE });
  const missing: { what: string; setting: string }[] = [];
  if (version === null) {
    const setting = "CHANGE_TRACKING = ON (CHANGE_RETENTION = 3 DAYS, AUTO_CLEANUP = ON)";
    missing.push({ what: "change tracking", setting });
  }
  if (snapshots !== "1") missing.push({ what: "snapshot isolation", setting: "ALLOW_SNAPSHOT_ISOLATION ON" });
  if (version === null || missing.length > 0) {
    const statements = missing.map(({ setting }) => `ALTER DATABASE ${quoteName(`${name}`)} SET ${setting};`);
    const problem = new RowsiftError({
      code: "DATABASE_NOT_READY",
      cause: `The database ${name} has ${missing.map(({ what }) => what).join(" and ")} switched off.`,
      remedy: `Have its owner run: ${statements.join(" ")}`,
      sql: statements,
    });
    if (!tolerate) throw problem;
    tolerate(problem);
  }
  const forks = edition === AZURE_SQL_DATABASE ? [] : await session.query({ sql: FORK });
  return {
    version: BigInt(version ?? 0),
    fork: forks[0]?.[0] ?? "",
    defaultSchema: schema ?? "dbo",
    user: `${user}`,
    ready: missing.length === 0,
  };
}

/** Throws unless the database's history runs through `saved`. */
export function checkHistory(saved: Place, now: Place): void {
  if (saved.fork && now.fork && saved.fork !== now.fork) {
    throw logGap("The database was restored or replaced: it is on another recovery fork.");
  }
  if (now.version < saved.version) {
    throw logGap(
      `The database's change tracking version went back from ${saved.version} to ${now.version}, as after a restore.`,
    );
  }
}

/** In a snapshot transaction: the last version that the snapshot sees. */
export async function snapshotVersion(session: Session): Promise<bigint> {
  const [[version]] = await session.query({
    sql: "SELECT CONVERT(nvarchar(20), CHANGE_TRACKING_CURRENT_VERSION())",
  });
  if (version === null) throw logGap("Change tracking was switched off for the database.");
  return BigInt(version);
}

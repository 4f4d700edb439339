import { Errno, hasErrno } from "../../drivers/mysql/errors.ts";
import { quoteText } from "../../drivers/mysql/quote.ts";
import { RowsiftError } from "../../model/errors.ts";
import type { Facts, Server } from "./server.ts";

const DENIED = [Errno.PrivilegeMissing, Errno.LoginDenied];

/** The account in use, as GRANT takes it. */
export async function account(server: Server): Promise<string> {
  const user = (await server.rows("SELECT CURRENT_USER()"))[0][0] ?? "";
  const at = user.lastIndexOf("@");
  return `${quoteText(user.slice(0, at))}@${quoteText(user.slice(at + 1))}`;
}

/** Throws one error with everything that keeps this server or account from replicating. */
export async function checkServer(server: Server, privileges: boolean): Promise<void> {
  const facts = await server.refresh();
  const { mariadb, variables } = facts;
  const refuse = (code: string, cause: string, remedy: string) => new RowsiftError({ code, cause, remedy });
  if (/^(5\.|8\.0\.(\d|1[0-6])\b|10\.[0-5]\.)/.test(variables.version ?? "")) {
    throw refuse(
      "SOURCE_TOO_OLD",
      `The source is version ${variables.version}, which is too old for rowsift.`,
      "Upgrade to MySQL 8.0.17 or MariaDB 10.6, or later.",
    );
  }

  const causes: string[] = [];
  const remedies: string[] = [];
  const sql: string[] = [];
  if (variables.log_bin !== "ON") {
    causes.push("The binary log is off.");
    remedies.push("Put log_bin = binlog under [mysqld] in the server's option file, and restart the server.");
  }
  for (const [name, wanted] of Object.entries({ binlog_format: "ROW", binlog_row_metadata: "FULL" })) {
    if (variables[name] === wanted) continue;
    causes.push(`${name} is ${variables[name]}, and must be ${wanted}.`);
    remedies.push(
      mariadb
        ? `Run SET GLOBAL ${name} = '${wanted}'; and put ${name} = ${wanted} in the server's option file.`
        : `Run SET PERSIST ${name} = '${wanted}';`,
    );
    sql.push(`SET ${mariadb ? "GLOBAL" : "PERSIST"} ${name} = '${wanted}';`);
    if (name === "binlog_format") remedies.push("Then reconnect the sessions that write.");
  }
  if (await dropsReplicatedChanges(server, facts)) {
    causes.push("The source is a replica that does not log the changes it receives.");
    remedies.push(
      `Put log_${mariadb ? "slave" : "replica"}_updates = ON in its option file, and restart it.`,
    );
  }
  const settingsAreWrong = causes.length > 0;
  if (settingsAreWrong) {
    remedies.push(
      "On RDS and Aurora these are in the parameter group, on Cloud SQL they are flags, and on Azure server parameters.",
    );
  }
  const missing = privileges ? await missingPrivileges(server, facts) : [];
  if (missing.length > 0) {
    const user = await account(server);
    causes.push(`${user} lacks ${missing.join(" and ")}.`);
    sql.push(`GRANT ${missing.join(", ")} ON *.* TO ${user};`);
    remedies.push(`Run ${sql.at(-1)}`);
  }
  if (causes.length === 0) return;
  throw new RowsiftError({
    code: settingsAreWrong ? "SOURCE_SETTINGS" : "SOURCE_PERMISSION_DENIED",
    cause: causes.join(" "),
    remedy: remedies.join(" "),
    sql,
  });
}

async function isDenied(attempt: Promise<unknown>): Promise<boolean> {
  return attempt.then(
    () => false,
    (error) => {
      if (error instanceof RowsiftError && error.retry) throw error;
      return hasErrno(error, ...DENIED);
    },
  );
}

/** Tries each privilege, because roles make SHOW GRANTS hard to read. */
async function missingPrivileges(server: Server, { mariadb, gtids }: Facts): Promise<string[]> {
  const missing: string[] = [];
  if (await isDenied(server.logStatus())) missing.push("REPLICATION CLIENT");
  if (await isDenied(mariadb ? askForLog(server) : server.rows("SHOW BINLOG EVENTS LIMIT 1"))) {
    missing.push("REPLICATION SLAVE");
  }
  // Without GTIDs, only the list of sessions shows which logged transactions are not yet visible.
  if (!gtids && (await isDenied(server.rows("SELECT 1 FROM information_schema.innodb_trx LIMIT 1")))) {
    missing.push("PROCESS");
  }
  return missing;
}

/** Asks for a file that does not exist. The server checks the privilege first. */
async function askForLog(server: Server): Promise<void> {
  const connection = await server.connect();
  try {
    await connection.command(Buffer.from("\x12\x04\0\0\0\x01\0\0\0\0\0?"), 1).take();
  } catch (error) {
    throw connection.translate(error);
  } finally {
    connection.close();
  }
}

async function dropsReplicatedChanges(server: Server, { mariadb, variables }: Facts): Promise<boolean> {
  if ((variables.log_replica_updates ?? variables.log_slave_updates) !== "OFF") return false;
  const sql = mariadb
    ? "SHOW GLOBAL STATUS WHERE variable_name = 'Slaves_running' AND value <> '0'"
    : "SHOW REPLICA STATUS";
  return (await server.rows(sql).catch(() => [])).length > 0;
}

/** The zone of a new session: a name, an offset, or SYSTEM for a system zone with summer time. */
export async function timeZoneOf(server: Server): Promise<string> {
  const zone = (await server.facts()).variables.time_zone ?? "SYSTEM";
  if (zone !== "SYSTEM") return zone;
  // The server knows the system's zone only by an abbreviation, and those are ambiguous.
  const samples = [0, 3, 6, 9].map((months) => {
    const instant = `UTC_TIMESTAMP() - INTERVAL ${months} MONTH`;
    return `TIME_FORMAT(TIMEDIFF(CONVERT_TZ(${instant}, '+00:00', 'SYSTEM'), ${instant}), '%H:%i')`;
  });
  const [offsets] = await server.rows(`SELECT ${samples.join(", ")}`);
  if (new Set(offsets).size > 1) return zone;
  return offsets[0] === "00:00" ? "UTC" : `${offsets[0]}`.replace(/^\d/, "+$&");
}

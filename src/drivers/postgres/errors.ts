import pg from "pg";
import { RowsiftError } from "../../model/errors.ts";

export type Side = "source" | "destination";

export function sqlState(error: unknown): string | undefined {
  return error instanceof pg.DatabaseError ? error.code : undefined;
}

export const LOCK_TIMEOUT = "55P03";
export const NO_PRIVILEGE = "42501";

/** Lost connections, shutdowns, lack of resources, deadlocks, and objects that are briefly in use. */
const PASSING = /^(08|53|57|40|55P03|55006)/;

/** The server's own words can quote rows, so only its code is passed on. */
export function translate(error: unknown, side: Side): unknown {
  if (error instanceof RowsiftError) return error;
  const state = sqlState(error);
  if (state === undefined) {
    // The driver reports a broken connection as a plain Error. Its subclasses are faults of ours.
    if (!(error instanceof Error) || error.constructor !== Error) return error;
    return connectionLost(side);
  }
  if (PASSING.test(state)) {
    return new RowsiftError({
      code: `${side.toUpperCase()}_UNAVAILABLE`,
      cause: `The ${side} server cannot serve rowsift just now (SQLSTATE ${state}).`,
      remedy: "If this lasts, look in the server's log.",
      retry: true,
    });
  }
  return new RowsiftError({
    code: `${side.toUpperCase()}_REFUSED`,
    cause: `The ${side} server refused a statement (SQLSTATE ${state}).`,
    remedy:
      state === NO_PRIVILEGE
        ? "Grant the role the privilege that the server's log names."
        : "The server's log has the statement and the reason.",
  });
}

export function connectionLost(side: Side): RowsiftError {
  return new RowsiftError({
    code: "CONNECTION_LOST",
    cause: `The connection to the ${side} was lost.`,
    remedy: "If this lasts, check the server and the network.",
    retry: true,
  });
}

/** No row has been read yet, so the driver's words are safe to show. */
export function translateLogin(error: unknown, side: Side, config: pg.ClientConfig): RowsiftError {
  const state = sqlState(error);
  const { message, code } = error as NodeJS.ErrnoException;
  const server = `the ${side} at ${config.host || "localhost"}:${config.port || 5432}`;
  if (state === "28P01" || /password/i.test(message)) {
    return new RowsiftError({
      code: "LOGIN_FAILED",
      cause: `The password for user "${config.user}" is wrong or missing, says ${server}.`,
      remedy: `Correct the user and password in the ${side} URL.`,
    });
  }
  if (state === "3D000") {
    return new RowsiftError({
      code: "DATABASE_NOT_FOUND",
      cause: `There is no database "${config.database ?? config.user}" on ${server}.`,
      remedy: `Correct the name after the last slash of the ${side} URL.`,
    });
  }
  if (state === "42704" && message.includes("idle_session_timeout")) {
    return new RowsiftError({
      code: "VERSION_UNSUPPORTED",
      cause: `rowsift needs PostgreSQL 14 or later, and ${server} is older.`,
      remedy: "Upgrade the server.",
    });
  }
  if (state !== undefined) {
    return new RowsiftError({
      code: "LOGIN_FAILED",
      cause: `The login was refused by ${server}: ${message}.`,
      remedy: `Check the ${side} URL and its sslmode, the role, and the server's pg_hba.conf and connection limits.`,
      retry: PASSING.test(state),
    });
  }
  if (/CERT|TLS|SSL|SIGNATURE/i.test(code ?? message)) {
    return new RowsiftError({
      code: "TLS_FAILED",
      cause: `No trusted TLS connection could be made to ${server}: ${message}.`,
      remedy: "Check sslmode, and give the server's certificate authority as sslrootcert.",
    });
  }
  return new RowsiftError({
    code: "CONNECTION_FAILED",
    cause: `Could not connect to ${server} (${code ?? message}).`,
    remedy: `Check the host and port in the ${side} URL, and that the server is running.`,
    retry: true,
  });
}

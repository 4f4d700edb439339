import { RequestError } from "tedious";
import { RowsiftError } from "../../model/errors.ts";
import type { Address } from "./address.ts";

/** The server's own messages can quote rows, so only their numbers are kept. */
const MEANINGS = new Map([
  [102, "incorrect syntax"],
  [156, "incorrect syntax"],
  [195, "unknown function"],
  [207, "unknown column"],
  [208, "unknown table"],
  [229, "permission denied"],
  [230, "permission denied on a column"],
  [241, "a value is not a date or time"],
  [245, "a value cannot be converted"],
  [402, "the types cannot be compared"],
  [468, "the collations conflict"],
  [1205, "chosen to end a deadlock"],
  [1222, "another session holds a lock"],
  [3952, "snapshot isolation is off"],
  [3961, "a table was altered meanwhile"],
  [4145, "not a condition"],
  [8114, "a value cannot be converted"],
  [8115, "arithmetic overflow"],
  [8134, "division by zero"],
]);

const GAVE_WAY = [1205, 1222, 3961];
/** A failover, a full version store, and Azure's throttling: all below the severity that says so. */
const PASSING = [976, 983, 3958, 3966, 10928, 10929, 40197, 40501, 40613];
/** From this severity up the fault is the server's, not the statement's. */
const RESOURCE_SEVERITY = 17;

export class StatementError extends RowsiftError {
  /** Such as "error 8134 (division by zero)". */
  readonly summary: string;
  /** It met someone else's lock or DDL, and a new transaction may not. */
  readonly gaveWay: boolean;

  constructor(
    readonly number: number,
    severity: number,
  ) {
    const summary = `error ${number}${MEANINGS.has(number) ? ` (${MEANINGS.get(number)})` : ""}`;
    const gaveWay = GAVE_WAY.includes(number);
    super({
      code: "SOURCE_REFUSED",
      cause: `SQL Server answered with ${summary}.`,
      remedy: "Run `rowsift check`, and look the number up in sys.messages.",
      retry: gaveWay || PASSING.includes(number) || severity >= RESOURCE_SEVERITY,
    });
    this.summary = summary;
    this.gaveWay = gaveWay;
  }
}

export function connectionLost(place: string): RowsiftError {
  return new RowsiftError({
    code: "CONNECTION_LOST",
    cause: `The connection to SQL Server at ${place} ended.`,
    remedy: "Check the server and the network.",
    retry: true,
  });
}

export function requestFailure(error: unknown, address: Address): RowsiftError {
  const first = error instanceof AggregateError ? error.errors[0] : error;
  return first instanceof RequestError && first.number !== undefined
    ? new StatementError(first.number, first.class ?? 0)
    : connectionLost(address.place);
}

export function tlsNotOffered({ place }: Address): RowsiftError {
  return new RowsiftError({
    code: "TLS_FAILED",
    cause: `SQL Server at ${place} does not offer TLS, so the password was not sent.`,
    remedy: "Give the server a certificate, or set sslmode=disable on a network that you trust.",
  });
}

function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}

/** `numbers` are those of the errors that the server sent during the login. */
export function connectFailure(error: unknown, numbers: number[], address: Address): RowsiftError {
  if (error instanceof RowsiftError) return error;
  const { place, user, database } = address;
  const code = codeOf(error);
  const cause = error instanceof Error ? error.cause : undefined;
  const detail = codeOf(cause instanceof AggregateError ? cause.errors[0] : cause) || code;

  if (numbers.includes(4060)) {
    return new RowsiftError({
      code: "DATABASE_UNAVAILABLE",
      cause: `The login ${user} cannot open the database ${database} at ${place}.`,
      remedy: "Check its name, that it is online, and that it has a user for this login.",
      // It is also the answer during a restore or a failover.
      retry: true,
    });
  }
  if (code === "ELOGIN" && !numbers.some((number) => PASSING.includes(number))) {
    return new RowsiftError({
      code: "LOGIN_FAILED",
      cause: `SQL Server at ${place} refused the login ${user} (error ${numbers.join(", ")}).`,
      remedy: "Check the password, and that the server allows SQL Server authentication.",
    });
  }
  if (code === "EENCRYPT") {
    return new RowsiftError({
      code: "TLS_FAILED",
      cause: `SQL Server at ${place} requires TLS.`,
      remedy: "Remove sslmode=disable.",
    });
  }
  if (/CERT|SIGNATURE|SSL|TLS/.test(detail)) {
    return new RowsiftError({
      code: "TLS_FAILED",
      cause: `TLS with SQL Server at ${place} failed (${detail}).`,
      remedy:
        "Set sslrootcert to its CA's certificate, and servername if its certificate bears another name. " +
        "sslmode=require encrypts without checking.",
    });
  }
  return new RowsiftError({
    code: "CONNECTION_FAILED",
    cause: `SQL Server at ${place} cannot be reached (${detail}).`,
    remedy: address.instance
      ? "Check the instance's name, and that SQL Server Browser answers on UDP port 1434; or give the port."
      : "Check the host and the port, and that the server has TCP/IP enabled.",
    retry: true,
  });
}

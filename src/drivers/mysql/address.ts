import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { SslOptions } from "mysql2";
import type { Endpoint } from "../../model/connector.ts";
import { RowsiftError } from "../../model/errors.ts";
import type { Side } from "./errors.ts";

const TLS_FILES = ["sslrootcert", "sslcert", "sslkey"] as const;
const PARAMETERS = ["sslmode", ...TLS_FILES, "socket"];

export interface Address {
  host: string;
  port: number;
  socketPath?: string;
  user: string;
  password: string;
  database?: string;
  /** The ways to connect, in the order to try them. `undefined` is without TLS. */
  transports: (SslOptions | undefined)[];
  /** Safe to show. */
  place: string;
}

/** Reads `mysql://user:password@host:port/database?sslmode=…`, and the TLS files that it names. */
export function addressOf(endpoint: Endpoint, side: Side): Address {
  const refuse = (cause: string, remedy: string) =>
    new RowsiftError({ code: "URL_INVALID", cause: `The ${side} ${cause}`, remedy, usage: true });

  let url: URL;
  let parts: string[];
  try {
    url = new URL(endpoint.url);
    parts = [url.username, url.password, url.pathname.slice(1)].map(decodeURIComponent);
  } catch {
    throw refuse(
      "URL cannot be read.",
      "Write it as mysql://user:password@host:3306/database, and percent-encode / ? # % in the password.",
    );
  }
  if ([...url.searchParams.keys()].some((name) => !PARAMETERS.includes(name))) {
    throw refuse("URL has an unknown parameter.", `Use only ${PARAMETERS.join(", ")}.`);
  }
  const pathOf = (name: string) => {
    const path = url.searchParams.get(name);
    return path ? resolve(endpoint.directory, path) : undefined;
  };
  const [ca, cert, key] = TLS_FILES.map((name) => {
    const path = endpoint[name] ?? pathOf(name);
    try {
      return path === undefined ? undefined : readFileSync(path);
    } catch {
      throw refuse(`has an ${name} that cannot be read: ${path}.`, "Correct the path or its permissions.");
    }
  });

  const socketPath = pathOf("socket");
  const mode = endpoint.sslmode ?? url.searchParams.get("sslmode") ?? (socketPath ? "disable" : "prefer");
  const tls = (rejectUnauthorized: boolean, verifyIdentity = false): SslOptions => {
    return { ca, cert, key, rejectUnauthorized, verifyIdentity };
  };
  const modes = new Map<string, Address["transports"]>([
    ["disable", [undefined]],
    ["allow", [undefined, tls(false)]],
    ["prefer", [tls(ca !== undefined), undefined]],
    // As in libpq, naming a root certificate turns the check of the chain on.
    ["require", [tls(ca !== undefined)]],
    ["verify-ca", [tls(true)]],
    ["verify-full", [tls(true, true)]],
  ]);
  const transports = modes.get(mode);
  if (!transports) throw refuse("has an unknown sslmode.", `Use one of ${[...modes.keys()].join(", ")}.`);

  const [user, password, database] = parts;
  const port = Number(url.port || 3306);
  const host = url.hostname.replace(/^\[|\]$/g, "") || "localhost";
  const place = socketPath ?? `${url.hostname || host}:${port}`;
  return { host, port, socketPath, user, password, database: database || undefined, transports, place };
}

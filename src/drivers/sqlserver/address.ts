import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Endpoint } from "../../model/connector.ts";
import { RowsiftError } from "../../model/errors.ts";

const PARAMETERS = ["instance", "sslmode", "sslrootcert", "servername", "respelled_keys"];
const EXAMPLE = "sqlserver://user:password@host:1433/database";

export interface Address {
  host: string;
  /** Absent for a named instance, whose port the SQL Server Browser tells. */
  port?: number;
  instance?: string;
  user: string;
  password: string;
  database: string;
  tls: "off" | "offered" | "required";
  verify: boolean;
  rootCertificate?: Buffer;
  /** The name that the certificate must bear, if not the host's. */
  certificateName?: string;
  /** What to do when a text key may have changed to a spelling that the server takes for equal. */
  respelledKeys: "reload" | "ignore";
  /** Safe to show. */
  place: string;
}

function badUrl(cause: string, remedy: string): RowsiftError {
  return new RowsiftError({ code: "URL_INVALID", cause: `The source ${cause}`, remedy, usage: true });
}

function parse(text: string) {
  try {
    // `host\INSTANCE` is how SQL Server's own tools name an instance, but no URL allows it.
    const url = new URL(text.replaceAll("\\", "%5C"));
    const [user, password, server, database] = [
      url.username,
      url.password,
      url.hostname.replace(/^\[|\]$/g, ""),
      url.pathname.slice(1),
    ].map(decodeURIComponent);
    return { user, password, server, database, port: url.port, parameters: url.searchParams };
  } catch {
    throw badUrl(
      "URL cannot be read.",
      `Write it as ${EXAMPLE}, and percent-encode / ? # % in the password.`,
    );
  }
}

function readCertificate(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch {
    throw badUrl(`has an sslrootcert that cannot be read: ${path}.`, "Correct the path or its permissions.");
  }
}

function securityOf(endpoint: Endpoint, parameters: URLSearchParams) {
  if (endpoint.sslcert || endpoint.sslkey) {
    throw badUrl("has a client certificate, which SQL Server does not take.", "Remove sslcert and sslkey.");
  }
  const root = endpoint.sslrootcert ?? (parameters.get("sslrootcert") || undefined);
  // As in libpq, naming a root certificate turns the check on.
  const rooted = root !== undefined;
  const modes = new Map<string, Pick<Address, "tls" | "verify">>([
    ["verify-full", { tls: "required", verify: true }],
    ["verify-ca", { tls: "required", verify: true }],
    ["require", { tls: "required", verify: rooted }],
    ["prefer", { tls: "offered", verify: rooted }],
    ["allow", { tls: "offered", verify: rooted }],
    ["disable", { tls: "off", verify: false }],
  ]);
  const mode = modes.get(endpoint.sslmode ?? parameters.get("sslmode") ?? "verify-full");
  if (!mode) throw badUrl("has an unknown sslmode.", `Use one of ${[...modes.keys()].join(", ")}.`);
  return {
    ...mode,
    rootCertificate:
      rooted && root !== "system" ? readCertificate(resolve(endpoint.directory, root)) : undefined,
    certificateName: parameters.get("servername") || undefined,
  };
}

export function addressOf(endpoint: Endpoint): Address {
  const { user, password, server, database, port: portText, parameters } = parse(endpoint.url);
  if ([...parameters.keys()].some((name) => !PARAMETERS.includes(name))) {
    throw badUrl("URL has an unknown parameter.", `Use only ${PARAMETERS.join(", ")}.`);
  }
  const [host, instance = parameters.get("instance") || undefined] = server.split("\\");
  if (!host || !user || !database) {
    throw badUrl("URL lacks a host, a user or a database.", `Write it as ${EXAMPLE}.`);
  }
  if (instance && portText) {
    throw badUrl("URL has both a port and an instance.", "Keep one: a port needs no SQL Server Browser.");
  }
  const respelledKeys = parameters.get("respelled_keys") ?? "reload";
  if (respelledKeys !== "reload" && respelledKeys !== "ignore") {
    throw badUrl("URL has an unknown respelled_keys.", "Use reload or ignore.");
  }
  const port = instance ? undefined : Number(portText || 1433);
  const place = instance ? `${host}\\${instance}` : `${host}:${port}`;
  const security = securityOf(endpoint, parameters);
  return { host, port, instance, user, password, database, respelledKeys, place, ...security };
}

import { createPrivateKey, type KeyObject } from "node:crypto";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Endpoint } from "../../model/connector.ts";
import { RowsiftError } from "../../model/errors.ts";

export interface Address {
  accessUrl: string;
  account: string;
  user: string;
  database: string;
  warehouse?: string;
  role?: string;
  privateKeyFile?: string;
}

const PARAMETERS = ["warehouse", "role", "private_key_file", "account", "sslmode"];
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const FORM = "Write it as snowflake://USER@ORGANIZATION-ACCOUNT/DATABASE.";

/** The URL's host is an account identifier, unless it is Snowflake's whole host name or `account` is given. */
export function addressOf(endpoint: Endpoint): Address {
  const { url, user, database } = parse(endpoint.url);
  if (url.password) throw invalid("holds a password", "Remove it, and set private_key_file.");
  const parameter = (name: string) => url.searchParams.get(name) || undefined;
  if ([...url.searchParams.keys()].some((name) => !PARAMETERS.includes(name))) {
    throw invalid("has an unknown parameter", `It takes ${PARAMETERS.join(", ")}.`);
  }
  const host = url.hostname.toLowerCase();
  const isServer = parameter("account") !== undefined || /\.snowflakecomputing\.(com|cn)$/.test(host);
  if (!isServer && (url.port || LOOPBACK.test(host))) {
    throw invalid("names a server, but no account", "Add ?account=ORGANIZATION-ACCOUNT.");
  }
  const account = parameter("account") ?? host.split(".")[0];
  if (!/^\w[\w.-]*$/.test(account)) throw invalid("has no valid account identifier", FORM);
  const plain = (endpoint.sslmode ?? parameter("sslmode")) === "disable";
  if (plain && !LOOPBACK.test(host)) {
    throw invalid("turns TLS off for a server on another machine", "Remove sslmode.");
  }
  const keyFile = parameter("private_key_file");
  return {
    accessUrl: `${plain ? "http" : "https"}://${isServer ? url.host : `${host}.snowflakecomputing.com`}`,
    account,
    user,
    database,
    warehouse: endpoint.warehouse ?? parameter("warehouse"),
    role: endpoint.role ?? parameter("role"),
    privateKeyFile: endpoint.privateKeyFile ?? (keyFile && resolve(endpoint.directory, keyFile)),
  };
}

export function readPrivateKey(file: string | undefined, passphrase: string | undefined): KeyObject {
  const unusable = (cause: string, remedy: string) =>
    new RowsiftError({ code: "PRIVATE_KEY_UNUSABLE", cause, remedy, usage: true });
  if (!file) {
    throw unusable("The Snowflake destination has no key to log in with.", "Set its private_key_file.");
  }
  // A key that was pasted in place of its path must not be printed.
  const shown = /PRIVATE KEY|[\w+/]{200}/.test(file) ? "private_key_file" : file;
  let pem: Buffer;
  try {
    pem = readFileSync(file);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw unusable(`${shown} cannot be read (${code}).`, "Set private_key_file to the path of a PEM file.");
  }
  try {
    const key = createPrivateKey({ key: pem, passphrase: passphrase ?? "" });
    if ((key.asymmetricKeyDetails?.modulusLength ?? 0) >= 2048) return key;
  } catch {
    if (pem.includes("ENCRYPTED")) {
      throw unusable(
        `${shown} is encrypted, and the passphrase is ${passphrase ? "wrong" : "missing"}.`,
        "Set private_key_passphrase.",
      );
    }
  }
  throw unusable(
    `${shown} does not hold an RSA private key of 2048 bits or more.`,
    "Make one with: openssl genrsa 2048 | openssl pkcs8 -topk8 -out rowsift.p8",
  );
}

function parse(text: string): { url: URL; user: string; database: string } {
  try {
    const url = new URL(text);
    const [user, database, ...more] = [url.username, ...url.pathname.split("/").filter(Boolean)].map(
      decodeURIComponent,
    );
    if (user && database && more.length === 0) return { url, user, database };
  } catch {
    // The parser's message quotes the URL.
  }
  throw invalid("does not name a user, an account and one database", FORM);
}

function invalid(fault: string, remedy: string): RowsiftError {
  return new RowsiftError({ code: "URL_INVALID", cause: `The Snowflake URL ${fault}.`, remedy, usage: true });
}

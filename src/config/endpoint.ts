import { resolve } from "node:path";
import { configError } from "../filter/rule-set.ts";
import type { Endpoint } from "../model/connector.ts";
import type { SqlSyntax } from "../model/source.ts";
import type { Settings } from "./schema.ts";

const SCHEMES = {
  source: ["postgres://", "mysql://", "sqlserver://", "kafka://"],
  destination: ["duckdb:", "snowflake://", "postgres://", "mysql://", "kafka://"],
};

export function endpointOf(
  role: "source" | "destination",
  written: Settings["source"],
  directory: string,
  origin: string,
): Endpoint {
  const options = typeof written === "string" ? { url: written } : written;
  const {
    url,
    private_key_file,
    private_key_passphrase,
    state_schema,
    sslrootcert,
    sslcert,
    sslkey,
    ...rest
  } = options;
  if (!SCHEMES[role].some((scheme) => usualSpelling(url).startsWith(scheme))) {
    throw configError(
      origin,
      `the ${role} is not a URL that rowsift knows.`,
      `Start it with ${SCHEMES[role].join(" or ")}.`,
    );
  }
  // A driver would take the start of such a password for a port, and might print it.
  const [, authority = "", tail = ""] = /^\w+:\/\/([^/?#]*)(.*)$/s.exec(url) ?? [];
  if (tail.includes("@") && /^[^@[,]*:\d*[^\d,@][^@]*$/.test(authority)) {
    throw configError(
      origin,
      `the password in the ${role} URL holds /, ? or #.`,
      "Percent-encode it, or read it from an environment variable.",
    );
  }
  const path = (file?: string) => file && resolve(directory, file);
  return {
    ...rest,
    url,
    directory,
    privateKeyFile: path(private_key_file),
    privateKeyPassphrase: private_key_passphrase,
    stateSchema: state_schema,
    sslrootcert: sslrootcert === "system" ? sslrootcert : path(sslrootcert),
    sslcert: path(sslcert),
    sslkey: path(sslkey),
  };
}

/** Kafka has no SQL of its own, and takes PostgreSQL's. */
export function sqlFamily({ url }: Endpoint): SqlSyntax["family"] {
  return (
    (["mysql", "sqlserver"] as const).find((family) => usualSpelling(url).startsWith(`${family}:`)) ??
    "postgres"
  );
}

function usualSpelling(url: string): string {
  return url.replace(/^postgresql:/, "postgres:").replace(/^mariadb:/, "mysql:");
}

import type { Endpoint } from "../../model/connector.ts";
import type { SqlSyntax } from "../../model/source.ts";
import { variable } from "./draft.ts";
import type { Parameter, Parameters } from "./openflow-parameters.ts";

export interface Connection {
  family: SqlSyntax["family"];
  address: string;
  database?: string;
  user?: string;
  sslmode?: Endpoint["sslmode"];
}

const FAMILIES: Record<string, SqlSyntax["family"]> = {
  postgresql: "postgres",
  mariadb: "mysql",
  mysql: "mysql",
  sqlserver: "sqlserver",
};
const SSL_MODES = new Map<string, Endpoint["sslmode"]>([
  ...(["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const).map(
    (mode) => [`sslmode=${mode}`, mode] as const,
  ),
  ["sslmode=trust", "require"],
  ["ssl=true", "verify-full"],
  ["ssl=false", "disable"],
  ["encrypt=true", "verify-full"],
  ["encrypt=false", "disable"],
]);

export function sourceParameter(name: string): RegExp {
  return new RegExp(`(?:postgres(?:ql)?|mysql|sql ?server|source database) ${name}`);
}

export function readConnection(parameters: Parameters): Connection | undefined {
  const url = parameters.take(sourceParameter("connection url"));
  if (!url) return undefined;
  const match =
    /^jdbc:(postgresql|mariadb|mysql|sqlserver):\/\/([\w.:[\]-]+)(?:\/([^?;]*))?(?:[?;](.*))?$/.exec(
      url.text,
    );
  if (!match) {
    parameters.refuse(url, "it is not the JDBC URL of one PostgreSQL, MySQL or SQL Server host");
    return undefined;
  }
  const [, driver, address, database, properties = ""] = match;
  const connection: Connection = { family: FAMILIES[driver], address, database: database || undefined };
  readProperties(parameters, url, connection, properties);
  return connection;
}

function readProperties(parameters: Parameters, url: Parameter, connection: Connection, text: string): void {
  // Braces quote a value of SQL Server's, such as a password with a semicolon.
  const properties =
    text.match(connection.family === "sqlserver" ? /(?:\{(?:[^}]|\}\})*\}|[^;])+/g : /[^&]+/g) ?? [];
  let trusting = false;
  for (const property of properties) {
    const [, written, value] = /^([^=]*)=?(.*)$/s.exec(property) ?? [];
    const key = written.trim().toLowerCase();
    const sslmode = SSL_MODES.get(`${key}=${value.toLowerCase()}`);
    if (sslmode) connection.sslmode = key === "sslmode" ? sslmode : (connection.sslmode ?? sslmode);
    else if (key === "trustservercertificate") trusting = value.toLowerCase() === "true";
    else if (key === "databasename" || key === "database") connection.database = value;
    else if (key === "user") connection.user = value;
    else if (key !== "password") {
      const name = property.includes("=") ? `its property ${written}` : "one of its properties";
      parameters.refuse(url, `rowsift has nothing like ${name}`);
    }
  }
  if (trusting && connection.sslmode !== "disable") connection.sslmode = "require";
}

/** Secrets are never copied: the config reads them from the environment. */
export function importSource(parameters: Parameters, connection: Connection | undefined): void {
  const { draft } = parameters;
  const user = parameters.take(sourceParameter("user(?:name)?"))?.text ?? connection?.user;
  parameters.take(sourceParameter("password"));
  const publication = parameters.take(/(?:source database )?publication name/)?.text;
  const slot = parameters.take(/replication slot name/)?.text;
  if (slot) draft.notes.push("A slot serves one reader. To run beside Openflow, take `slot` out.");

  let url = variable("SOURCE_URL");
  if (connection) {
    const { family, address, database } = connection;
    const login = `${user ? encodeURIComponent(user) : variable("SOURCE_USER")}:${variable("SOURCE_PASSWORD")}`;
    url = `${family}://${login}@${address}/${database ?? ""}`;
  }
  const sslmode = connection?.sslmode;
  draft.top.source = publication || slot || sslmode ? { url, publication, slot, sslmode } : url;
}

export function importDestination(parameters: Parameters): void {
  const part = (name: RegExp, fallback: string) => {
    const text = parameters.take(name)?.text;
    return text ? encodeURIComponent(text) : variable(fallback);
  };
  const user = part(/snowflake user(?:name)?/, "SNOWFLAKE_USER");
  const account = part(/snowflake account identifier/, "SNOWFLAKE_ACCOUNT");
  const database = part(/(?:snowflake )?destination database/, "SNOWFLAKE_DATABASE");
  parameters.choice(/snowflake authentication strategy/, ["KEY_PAIR"]);
  parameters.choice(/snowflake connection strategy/, ["STANDARD"]);
  if (parameters.take(/snowflake private key/)) {
    parameters.draft.notes.push("Save the Snowflake Private Key in a file: it is not copied here.");
  }
  parameters.draft.top.destination = {
    url: `snowflake://${user}@${account}/${database}`,
    warehouse: parameters.take(/snowflake warehouse/)?.text,
    role: parameters.take(/snowflake role/)?.text,
    private_key_file:
      parameters.take(/snowflake private key file/)?.text ?? variable("SNOWFLAKE_PRIVATE_KEY_FILE"),
    private_key_passphrase:
      parameters.take(/snowflake private key password/) && variable("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE"),
  };
}

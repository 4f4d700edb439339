import { createPublicKey } from "node:crypto";
import { addressOf, readPrivateKey } from "../../drivers/snowflake/address.ts";
import { quoteText, quoteTyped } from "../../drivers/snowflake/quote.ts";
import type { Endpoint } from "../../model/connector.ts";
import type { Finding } from "../../model/finding.ts";

/** Roles nest, so only a write shows for sure what one may do. The script is safe to run again. */
export function grantsFinding(endpoint: Endpoint): Finding {
  const problem = {
    code: "NOT_CHECKED",
    cause: "Snowflake's grants can be tested only by writing.",
    remedy: "If the account is not set up yet, have an administrator run what `rowsift check --sql` prints.",
    sql: grantScript(endpoint).split("\n"),
  };
  return { subject: "the right to write", outcome: "unchecked", problem };
}

/** What an account administrator runs once, a statement to a line. Connects to nothing. */
export function grantScript(endpoint: Endpoint): string {
  const address = addressOf(endpoint);
  const [database, user, role, warehouse] = [
    address.database,
    address.user,
    address.role ?? "rowsift",
    address.warehouse ?? "rowsift",
  ].map(quoteTyped);
  const key = createPublicKey(readPrivateKey(address.privateKeyFile, endpoint.privateKeyPassphrase));
  const publicKey = key.export({ format: "der", type: "spki" }).toString("base64");
  return [
    `CREATE DATABASE IF NOT EXISTS ${database};`,
    `CREATE WAREHOUSE IF NOT EXISTS ${warehouse} WAREHOUSE_SIZE = XSMALL AUTO_SUSPEND = 60 AUTO_RESUME = TRUE INITIALLY_SUSPENDED = TRUE;`,
    `CREATE ROLE IF NOT EXISTS ${role};`,
    `GRANT USAGE, CREATE SCHEMA ON DATABASE ${database} TO ROLE ${role};`,
    `GRANT USAGE, OPERATE ON WAREHOUSE ${warehouse} TO ROLE ${role};`,
    `CREATE USER IF NOT EXISTS ${user} TYPE = SERVICE DEFAULT_ROLE = ${role} DEFAULT_WAREHOUSE = ${warehouse} RSA_PUBLIC_KEY = ${quoteText(publicKey)};`,
    `GRANT ROLE ${role} TO USER ${user};`,
    // Every database comes with this schema, so the role cannot create it and own it.
    `GRANT USAGE, CREATE TABLE ON SCHEMA ${database}.PUBLIC TO ROLE ${role};`,
  ].join("\n");
}

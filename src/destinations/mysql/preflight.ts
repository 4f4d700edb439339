import type { Connection } from "../../drivers/mysql/connection.ts";
import { quoteName, quoteText } from "../../drivers/mysql/quote.ts";
import type { Finding } from "../../model/finding.ts";
import { missingGrant } from "../sql/errors.ts";

const PRIVILEGES = [
  "SELECT",
  "INSERT",
  "UPDATE",
  "DELETE",
  "CREATE",
  "DROP",
  "ALTER",
  "INDEX",
  "CREATE TEMPORARY TABLES",
];

/** SHOW GRANTS counts the active roles in. */
export async function preflight(connection: Connection, schemas: string[]): Promise<Finding[]> {
  const [[account]] = (await connection.rows("SELECT CURRENT_USER()")) as string[][];
  const at = account.lastIndexOf("@");
  const grantee = `${quoteText(account.slice(0, at))}@${quoteText(account.slice(at + 1))}`;
  const grants = (await connection.rows("SHOW GRANTS")).flatMap(([grant]) => {
    const [, list, pattern] = /^GRANT (.*?) ON (?:\*|`((?:[^`]|``)*)`)\.\* TO /.exec(grant ?? "") ?? [];
    return list
      ? [{ held: list === "ALL PRIVILEGES" ? PRIVILEGES : list.split(", "), pattern: pattern ?? "%" }]
      : [];
  });
  const findings: Finding[] = [];
  for (const schema of new Set(schemas)) {
    const tests = grants.map(
      ({ pattern }) => `${quoteText(schema)} LIKE ${quoteText(pattern.replaceAll("``", "`"))}`,
    );
    const [matches] = await connection.rows(`SELECT ${[...tests, "0"].join()}`);
    const held = grants.flatMap((grant, place) => (matches[place] === "1" ? grant.held : []));
    const missing = PRIVILEGES.filter((privilege) => !held.includes(privilege)).join(", ");
    const subject = `destination grants on ${schema}`;
    const sql = `GRANT ${missing} ON ${quoteName(schema)}.* TO ${grantee};`;
    findings.push(
      missing
        ? missingGrant(subject, `${account} lacks ${missing} on ${schema}.`, sql)
        : { subject, outcome: "ok" },
    );
  }
  return findings;
}

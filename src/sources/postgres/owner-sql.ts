import { quoteName, quoteTable } from "../../drivers/postgres/quote.ts";
import type { Table } from "../../model/table.ts";
import type { TableFacts } from "./facts.ts";

export function createPublication(name: string): string {
  return `CREATE PUBLICATION ${quoteName(name)} WITH (publish_via_partition_root = true);`;
}

/** Every grant and publication entry that a table lacks, so that one script mends them all. */
export function ownerSql(
  facts: TableFacts,
  table: Table,
  role: string,
  publication: string | undefined,
): string[] {
  const name = quoteTable(table);
  const statements: string[] = [];
  if (!facts.readable) {
    statements.push(
      `GRANT USAGE ON SCHEMA ${quoteName(table.schema)} TO ${role};`,
      `GRANT SELECT ON ${name} TO ${role};`,
    );
  }
  if (facts.rowSecurity) statements.push(`ALTER ROLE ${role} BYPASSRLS;`);
  // Publishing a table that has no identity would make the application's updates fail.
  if (table.oldRows === "none" || facts.memberships || (facts.owned && !publication)) return statements;
  if (!publication) statements.push(createPublication("rowsift"));
  return [...statements, `ALTER PUBLICATION ${quoteName(publication ?? "rowsift")} ADD TABLE ONLY ${name};`];
}

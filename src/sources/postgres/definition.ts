import { quoteName, quoteTable } from "../../drivers/postgres/quote.ts";
import { RowsiftError } from "../../model/errors.ts";
import { type Column, type Table, tableId } from "../../model/table.ts";
import type { ColumnFacts, MembershipFacts, TableFacts } from "./facts.ts";
import { ownerSql } from "./owner-sql.ts";
import type { Server } from "./server.ts";
import type { TypeCatalogue } from "./types.ts";

/** What `Table.fingerprint` holds. */
export interface Fingerprint {
  oid: number;
  slots: number;
  partitioned: boolean;
  /** The file of each part that holds rows, by its OID. */
  files: Record<string, string>;
  /** By column id. */
  columns: Record<string, ColumnFingerprint>;
  spellings: Record<string, string>;
  membership: string;
  /** The row filter of the user's publication, as SQL. */
  restriction?: string;
}

export interface ColumnFingerprint {
  number: number;
  typeOid: number;
  modifier: number;
  collation?: string;
  version: string;
  backfilled?: boolean;
}

const fingerprints = new WeakMap<Table, Fingerprint>();

export function fingerprintOf(table: Table): Fingerprint {
  const fingerprint = fingerprints.get(table) ?? (JSON.parse(table.fingerprint) as Fingerprint);
  fingerprints.set(table, fingerprint);
  return fingerprint;
}

export interface Surroundings {
  server: Server;
  types: TypeCatalogue;
  /** The user's own publication, if the config names one. */
  publication?: string;
  restriction?: string;
}

export function defineTable(
  facts: TableFacts,
  { server, types, publication, restriction }: Surroundings,
): Table {
  const membership: MembershipFacts | undefined = facts.memberships?.[0];
  const listed = membership?.columns?.map(Number);
  const published = (facts.columns ?? []).filter((column) => listed?.includes(column.number) ?? true);
  const logsGenerated = server.version >= 180000 && (!publication || membership?.generated || listed);
  const id = (column: ColumnFacts) => `${facts.oid}.${column.number}`;
  const columns = published.map(
    (column): Column => ({
      id: id(column),
      name: column.name,
      type: types.logical(column.typeOid, column.modifier),
      sourceType: column.typeName,
      comparison: types.comparison(column.typeOid, column.modifier, column.collation),
      ...((column.generated === "v" || (column.generated === "s" && !logsGenerated)) && { unlogged: true }),
    }),
  );
  const fingerprint: Fingerprint = {
    oid: facts.oid,
    slots: facts.slots,
    partitioned: facts.members[0].kind === "p",
    files: Object.fromEntries(
      facts.members.filter(({ kind }) => kind !== "p").map(({ oid, file }) => [oid, file]),
    ),
    columns: Object.fromEntries(
      published.map((column): [string, ColumnFingerprint] => [
        id(column),
        {
          number: column.number,
          typeOid: column.typeOid,
          modifier: column.modifier,
          collation: types.collation(column.collation)?.name,
          version: column.version,
          backfilled: facts.members.some(({ backfilled }) => backfilled?.includes(column.name)) || undefined,
        },
      ]),
    ),
    spellings: facts.spellings ?? {},
    membership: (facts.memberships ?? []).map((each) => `${each.id}/${each.version}`).join(),
    restriction,
  };
  return {
    id: tableId(facts),
    schema: facts.schema,
    name: facts.name,
    origin: String(facts.oid),
    columns,
    stableColumnIds: true,
    ...identify(facts),
    fingerprint: JSON.stringify(fingerprint),
  };
}

/** Each partition logs old rows by its own identity, so the weakest one decides. */
function identify(facts: TableFacts): Pick<Table, "key" | "oldRows"> {
  const [root] = facts.members;
  const leaves = facts.members.filter(({ kind }) => kind !== "p");
  const key = root.key ?? [];
  // Once published, a table under FULL with a virtual column refuses every UPDATE.
  const virtual = facts.columns?.some(({ generated }) => generated === "v");
  if (virtual && facts.members.some(({ identity }) => identity === "f")) return { key: [], oldRows: "none" };
  if ([root, ...leaves].every(({ identity }) => identity === "f")) return { key, oldRows: "whole" };
  const carried = leaves.every(
    (leaf) => leaf.identity === "f" || key.every((name) => leaf.key?.includes(name)),
  );
  return key.length > 0 && carried ? { key, oldRows: "key" } : { key: [], oldRows: "none" };
}

export function findProblem(facts: TableFacts, table: Table, { server, publication }: Surroundings) {
  const name = quoteTable(table);
  const role = quoteName(server.user);
  const problem = (code: string, cause: string, remedy: string) =>
    new RowsiftError({
      code,
      scope: { table: table.id },
      cause,
      remedy,
      sql: ownerSql(facts, table, role, publication),
    });
  if (!facts.readable) {
    return problem(
      "GRANT_MISSING",
      `Role ${role} may not read ${table.id}.`,
      `Run: GRANT USAGE ON SCHEMA ${quoteName(table.schema)} TO ${role}; GRANT SELECT ON ${name} TO ${role};`,
    );
  }
  if (facts.rowSecurity) {
    return problem(
      "ROW_SECURITY",
      `Row security hides rows of ${table.id} from role ${role}, though the log carries them all.`,
      `Run: ALTER ROLE ${role} BYPASSRLS;`,
    );
  }
  if (facts.members.some(({ persistence, kind }) => persistence !== "p" || kind === "f")) {
    return problem(
      "TABLE_UNLOGGED",
      `${table.id}, or a partition of it, is unlogged or foreign, so its changes are not in the log.`,
      "Make it an ordinary table with ALTER TABLE ... SET LOGGED, or list it under exclude_tables.",
    );
  }
  if (table.columns.length === 0) {
    return problem("TABLE_EMPTY", `${table.id} has no columns.`, "List it under exclude_tables.");
  }
  const uncarried = table.key.find(
    (key) => !table.columns.some(({ name, unlogged }) => name === key && !unlogged),
  );
  if (uncarried !== undefined) {
    return problem(
      "KEY_NOT_LOGGED",
      `The log does not carry ${uncarried}, which is part of the key of ${table.id}.`,
      "Publish that column, or choose other columns with ALTER TABLE ... REPLICA IDENTITY USING INDEX.",
    );
  }
  const caution =
    table.oldRows === "none"
      ? `First give ${table.id} a key, or make the publication one with publish = 'insert': else its updates will fail. `
      : "";
  if (!publication) {
    if (facts.owned) return undefined;
    return problem(
      "GRANT_MISSING",
      `Role ${role} does not own ${table.id}, and only a table's owner can publish it.`,
      `${caution}Have the owner run CREATE PUBLICATION rowsift FOR TABLE ${name} WITH (publish_via_partition_root = true); then set "publication: rowsift" under source.`,
    );
  }
  const membership = facts.memberships?.[0];
  const alter = `Have its owner run: ALTER PUBLICATION ${quoteName(publication)}`;
  if (!membership) {
    return problem(
      "NOT_PUBLISHED",
      `Publication ${publication} leaves out ${table.id}.`,
      `${caution}${alter} ADD TABLE ${name};`,
    );
  }
  if (!(table.oldRows === "none" ? membership.inserts : membership.complete)) {
    return problem(
      "NOT_PUBLISHED",
      `Publication ${publication} leaves out some kinds of change to ${table.id}.`,
      `${alter} SET (publish = 'insert, update, delete, truncate');`,
    );
  }
  if (fingerprintOf(table).partitioned && !membership.viaRoot) {
    return problem(
      "NOT_PUBLISHED",
      `Publication ${publication} carries the partitions of ${table.id} under their own names.`,
      `${alter} SET (publish_via_partition_root = true);`,
    );
  }
  return undefined;
}

import type { Pool } from "../../drivers/sqlserver/pool.ts";
import { quoteName, quoteTable } from "../../drivers/sqlserver/quote.ts";
import type { Session } from "../../drivers/sqlserver/session.ts";
import { RowsiftError } from "../../model/errors.ts";
import type { Catalogue, CatalogueEntry } from "../../model/source.ts";
import { type Column, type Table, type TableName, tableId } from "../../model/table.ts";
import { type Database, describeDatabase } from "./database.ts";
import { type ColumnFacts, factsOf, withFacts } from "./definition.ts";
import { codecOf } from "./types.ts";

const NAMES = `SELECT t.object_id, s.name, t.name
FROM sys.tables AS t JOIN sys.schemas AS s ON s.schema_id = t.schema_id
WHERE t.is_ms_shipped = 0 ORDER BY s.name, t.name`;

const may = (permission: string) =>
  `HAS_PERMS_BY_NAME(QUOTENAME(s.name) + '.' + QUOTENAME(t.name), 'OBJECT', '${permission}')`;

/** Internal type 209 is a change table. */
const TABLES = `SELECT t.object_id, s.name, t.name,
  CONVERT(nvarchar(20), k.begin_version),
  CONVERT(nvarchar(20), CHANGE_TRACKING_MIN_VALID_VERSION(t.object_id)),
  (SELECT CONVERT(nvarchar(30), MAX(i.create_date), 121) FROM sys.internal_tables AS i
    WHERE i.parent_object_id = t.object_id AND i.internal_type = 209),
  (SELECT CONVERT(nvarchar(20), SUM(p.rows)) FROM sys.partitions AS p
    WHERE p.object_id = t.object_id AND p.index_id IN (0, 1)),
  ${may("SELECT")}, ${may("VIEW CHANGE TRACKING")}
FROM sys.tables AS t JOIN sys.schemas AS s ON s.schema_id = t.schema_id
LEFT JOIN sys.change_tracking_tables AS k ON k.object_id = t.object_id`;

/** System type 240 stands for all CLR types, such as geography. */
const COLUMNS = `SELECT c.object_id, c.column_id, c.name,
  CASE WHEN c.system_type_id = 240 OR c.user_type_id < 256
    THEN TYPE_NAME(c.user_type_id) ELSE TYPE_NAME(c.system_type_id) END,
  c.max_length, c.precision, c.scale, c.collation_name, c.encryption_type,
  CASE WHEN c.is_computed = 1 THEN COLUMNPROPERTY(c.object_id, c.name, 'IsDeterministic') END,
  k.key_ordinal
FROM sys.columns AS c
LEFT JOIN sys.indexes AS i ON i.object_id = c.object_id AND i.is_primary_key = 1
LEFT JOIN sys.index_columns AS k
  ON k.object_id = c.object_id AND k.index_id = i.index_id AND k.column_id = c.column_id`;

/** A table as the catalogue has it now. */
export interface Described {
  table: Table;
  estimatedRows: number;
  /** The oldest version from which its changes can be read. Absent while it is not tracked. */
  validFrom?: bigint;
  missingGrants: string[];
}

type Cells = (string | null)[];

function columnOf(cells: Cells): { column: Column; facts: ColumnFacts; keyOrdinal: number } {
  const [, id, name, typeName, bytes, precision, scale, collation, encryption, deterministic, ordinal] =
    cells;
  const facts: ColumnFacts = {
    name: typeName ?? "unknown",
    bytes: Number(bytes),
    precision: Number(precision),
    scale: Number(scale),
    collation,
  };
  const codec = codecOf(facts);
  if (!codec) facts.obstacle = `has the type ${facts.name}, which rowsift cannot copy without loss`;
  if (encryption !== null) facts.obstacle = "is Always Encrypted, and rowsift has no key for it";
  if (deterministic === "0") facts.obstacle = "is computed in a way that can change with no tracked write";
  const column: Column = {
    id: `${id}`,
    name: `${name}`,
    type: codec?.type ?? { kind: "text" },
    sourceType: codec?.sourceType ?? facts.name,
    // The server judges every filter, so nothing is gained by promising more.
    comparison: "source",
  };
  return { column, facts, keyOrdinal: Number(ordinal) };
}

function describedOf(cells: Cells, columnRows: Cells[]): Described {
  const [origin, schema, name, begin, validFrom, trackedAt, rows, select, viewTracking] = cells;
  const columns = columnRows.map(columnOf);
  const tableName = { schema: `${schema}`, name: `${name}` };
  const table: Table = {
    ...tableName,
    id: tableId(tableName),
    origin: `${origin}`,
    // A table that is made anew uses the same column numbers for other columns.
    columns: columns.map(({ column }) => ({ ...column, id: `${origin}.${column.id}` })),
    stableColumnIds: true,
    key: columns
      .filter(({ keyOrdinal }) => keyOrdinal > 0)
      .sort((one, other) => one.keyOrdinal - other.keyOrdinal)
      .map(({ column }) => column.name),
    oldRows: "key",
    fingerprint: "",
  };
  const missingGrants = [];
  if (select !== "1") missingGrants.push("SELECT");
  if (viewTracking !== "1") missingGrants.push("VIEW CHANGE TRACKING");
  return {
    table: withFacts(table, { columns: columns.map(({ facts }) => facts), begin, trackedAt }),
    estimatedRows: Number(rows),
    validFrom: validFrom === null ? undefined : BigInt(validFrom),
    missingGrants,
  };
}

/** Describes the tables of these object ids, by object id. Those that are gone are left out. */
export async function describeTables(
  session: Session,
  origins: Table["origin"][],
): Promise<Map<Table["origin"], Described>> {
  if (origins.length === 0) return new Map();
  const ids = origins.map(Number).join(", ");
  const tables = await session.query({ sql: `${TABLES} WHERE t.object_id IN (${ids})` });
  const columns = new Map(tables.map(([origin]) => [origin, [] as Cells[]]));
  const sql = `${COLUMNS} WHERE c.object_id IN (${ids}) ORDER BY c.object_id, c.column_id`;
  for (const cells of await session.query({ sql })) columns.get(cells[0])?.push(cells);
  return new Map(tables.map((cells) => [`${cells[0]}`, describedOf(cells, columns.get(cells[0]) ?? [])]));
}

/** What keeps a table from being followed, with the statements that mend it. */
export function problemOf({ table, missingGrants }: Described, user: string): RowsiftError | undefined {
  const scope = { table: table.id };
  const name = quoteTable(table);
  const causes = [];
  const statements = [];
  const tracked = factsOf(table).begin !== null;
  if (!tracked) {
    causes.push("change tracking is off");
    statements.push(`ALTER TABLE ${name} ENABLE CHANGE_TRACKING;`);
  }
  if (missingGrants.length > 0) {
    causes.push(`${user} lacks ${missingGrants.join(" and ")}`);
    statements.push(`GRANT ${missingGrants.join(", ")} ON ${name} TO ${quoteName(user)};`);
  }
  if (table.key.length === 0) {
    return new RowsiftError({
      code: "NO_PRIMARY_KEY",
      scope,
      cause: `${table.id} has no primary key, and SQL Server tracks changes only by one.`,
      remedy: `Leave the table out, or add a primary key and run: ${statements.join(" ")}`,
    });
  }
  if (causes.length === 0) return undefined;
  return new RowsiftError({
    code: tracked ? "PERMISSION_DENIED" : "TABLE_NOT_TRACKED",
    scope,
    cause: `On ${table.id}, ${causes.join(", and ")}.`,
    remedy: `Have its owner run: ${statements.join(" ")}`,
    sql: statements,
  });
}

async function entryOf(pool: Pool, described: Described, database: Database): Promise<CatalogueEntry> {
  const { table, estimatedRows } = described;
  const problem = problemOf(described, database.user);
  const facts = factsOf(table);
  const truncateWouldShow = BigInt(facts.begin ?? 0) < database.version;
  if (problem || !database.ready || truncateWouldShow) return { table, estimatedRows, problem };
  const sql = `SELECT TOP (1) 1 FROM ${quoteTable(table)}`;
  const rows = await pool.snapshot((session) => session.query({ sql }));
  return { table: rows.length > 0 ? withFacts(table, { ...facts, populated: true }) : table, estimatedRows };
}

export async function inspect(
  pool: Pool,
  selects: (name: TableName, defaultSchema: string) => boolean,
  tolerate?: (problem: RowsiftError) => void,
): Promise<Catalogue> {
  const { database, names, described } = await pool.use(async ({ session }) => {
    const database = await describeDatabase(session, tolerate);
    const listed = await session.query({ sql: NAMES });
    const names = listed.map(([, schema, name]) => ({ schema: `${schema}`, name: `${name}` }));
    const origins = listed
      .filter((_, index) => selects(names[index], database.defaultSchema))
      .map(([origin]) => `${origin}`);
    const tables = await describeTables(session, origins);
    return { database, names, described: origins.flatMap((origin) => tables.get(origin) ?? []) };
  });
  const entries = [];
  for (const each of described) entries.push(await entryOf(pool, each, database));
  // SQL Server takes a time with no offset for UTC wherever it needs one.
  return { names, entries, defaultSchema: database.defaultSchema, timeZone: "UTC" };
}

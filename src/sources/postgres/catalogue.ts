import type pg from "pg";
import type { Pool } from "../../drivers/postgres/pool.ts";
import type { RowsiftError } from "../../model/errors.ts";
import type { Catalogue, CatalogueEntry } from "../../model/source.ts";
import type { TableName } from "../../model/table.ts";
import { defineTable, findProblem } from "./definition.ts";
import { factsQuery, type TableFacts } from "./facts.ts";
import { inspectServer, type Server } from "./server.ts";
import { TypeCatalogue } from "./types.ts";

export interface Description extends Omit<CatalogueEntry, "estimatedRows"> {
  /** Stays the same while all the table's facts do. */
  digest: string;
}

const DIGEST = "encode(sha256(convert_to(facts, 'UTF8')), 'base64') as digest";

/** Reads tables' definitions. */
export class CatalogueReader {
  /** Those that the stream reads. rowsift's own are known only once it has attached. */
  publications: string[];
  private known?: Promise<Server>;

  constructor(
    private readonly pool: Pool,
    private readonly userPublication: string | undefined,
    private readonly tolerate?: (problem: RowsiftError) => void,
  ) {
    this.publications = userPublication ? [userPublication] : [];
  }

  server(): Promise<Server> {
    this.known ??= inspectServer(this.pool, this.userPublication, this.tolerate);
    return this.known;
  }

  async inspect(selects: (name: TableName, defaultSchema: string) => boolean): Promise<Catalogue> {
    const { defaultSchema, timeZone } = await this.server();
    const tables = await this.pool.query<TableName & { oid: number; rows: number }>(`
      select c.oid, n.nspname as schema, c.relname as name, greatest(c.reltuples, 0)::float8 as rows
      from pg_class c join pg_namespace n on n.oid = c.relnamespace
      where c.relkind in ('r', 'p') and not c.relispartition and c.relpersistence <> 't'
        and n.nspname not in ('pg_catalog', 'information_schema', '_rowsift')
      order by 2, 3`);
    const selected = tables.filter((table) => selects(table, defaultSchema));
    const described = await this.describe(selected.map(({ oid }) => oid));
    return {
      names: tables.map(({ schema, name }) => ({ schema, name })),
      entries: selected.flatMap(({ oid, rows }) => {
        const description = described.get(oid);
        return description
          ? [{ table: description.table, problem: description.problem, estimatedRows: rows }]
          : [];
      }),
      defaultSchema,
      timeZone,
    };
  }

  async describe(oids: number[]): Promise<Map<number, Description>> {
    if (oids.length === 0) return new Map();
    const server = await this.server();
    const rows = await this.pool.query<{ facts: string; digest: string }>(
      `select facts, ${DIGEST} from (${factsQuery(server.version)} offset 0) f`,
      [oids, this.publications],
    );
    const tables = rows.map(({ facts, digest }) => ({ facts: JSON.parse(facts) as TableFacts, digest }));
    const columns = tables.flatMap(({ facts }) => facts.columns ?? []);
    const types = await TypeCatalogue.load(
      this.pool,
      [...new Set(columns.map(({ typeOid }) => typeOid))],
      [...new Set(columns.map(({ collation }) => collation))],
    );
    const descriptions = new Map<number, Description>();
    for (const { facts, digest } of tables) {
      const restriction = await this.restriction(facts);
      const surroundings = { server, types, publication: this.userPublication, restriction };
      const table = defineTable(facts, surroundings);
      descriptions.set(facts.oid, { table, problem: findProblem(facts, table, surroundings), digest });
    }
    return descriptions;
  }

  /** Much cheaper than `describe`. A table that is gone has none. */
  async digests(client: pg.Client, oids: number[]): Promise<Map<number, string>> {
    const { version } = await this.server();
    const { rows } = await client.query<{ oid: number; digest: string }>({
      name: "digests",
      text: `select oid, ${DIGEST} from (${factsQuery(version)} offset 0) f`,
      values: [oids, this.publications],
    });
    return new Map(rows.map(({ oid, digest }) => [oid, digest]));
  }

  private async restriction({ memberships }: TableFacts): Promise<string | undefined> {
    if (!memberships?.[0].filtered) return undefined;
    const [row] = await this.pool.query<{ sql: string }>(
      "select pg_get_expr(prqual, prrelid) as sql from pg_publication_rel where oid = $1",
      [memberships[0].id],
    );
    return row?.sql;
  }
}

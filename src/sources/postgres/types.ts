import type { Pool } from "../../drivers/postgres/pool.ts";
import type { Column } from "../../model/table.ts";
import type { LogicalType } from "../../model/types.ts";

/** Objects that the server comes with have lower OIDs. */
export const FIRST_USER_OID = 16384;

interface TypeRow {
  oid: number;
  name: string;
  base: number;
  modifier: number;
  /** 0 unless it is a true array. */
  element: number;
  delimiter: string;
}

export interface Collation {
  name: string;
  deterministic: boolean;
  bytewise: boolean;
}

const PLAIN: Record<string, LogicalType> = {
  bool: { kind: "boolean" },
  int2: { kind: "integer", bits: 16 },
  int4: { kind: "integer", bits: 32 },
  int8: { kind: "integer", bits: 64 },
  float4: { kind: "float", bits: 32 },
  float8: { kind: "float", bits: 64 },
  text: { kind: "text" },
  bytea: { kind: "binary" },
  date: { kind: "date" },
  interval: { kind: "interval" },
  uuid: { kind: "uuid" },
  json: { kind: "json" },
  jsonb: { kind: "json", jsonb: true },
};

/** Their text means the same in any database. Not so for `money`, or for types that name objects. */
const PORTABLE =
  /^(bit|varbit|timetz|inet|cidr|macaddr8?|xml|point|line|lseg|box|path|polygon|circle|tsvector|tsquery|pg_lsn|jsonpath|oid|(int[48]|num|ts|tstz|date)(multi)?range)$/;

/** Maps a database's types and collations to logical ones. */
export class TypeCatalogue {
  private constructor(
    private readonly types: Map<number, TypeRow>,
    private readonly collations: Map<number, Collation>,
  ) {}

  static async load(pool: Pool, typeOids: number[], collationOids: number[]): Promise<TypeCatalogue> {
    const types = await pool.query<TypeRow>(
      `with recursive wanted(oid) as (
         select unnest($1::oid[])
         union select unnest(array[t.typbasetype, t.typelem]) from wanted join pg_type t using (oid))
       select t.oid, t.typname as name, t.typbasetype as base, t.typtypmod as modifier, t.typdelim as delimiter,
              case when t.typoutput = 'array_out'::regproc then t.typelem else 0 end as element
       from wanted join pg_type t using (oid)`,
      [typeOids],
    );
    // The columns that name a provider differ between versions, hence the detour through JSON.
    const collations = await pool.query<Collation & { oid: number }>(
      `select c.oid, c.oid::regcollation::text as name, c.collisdeterministic as deterministic,
              getdatabaseencoding() = 'UTF8' and case c.collprovider
                when 'd' then case coalesce(to_jsonb(d) ->> 'datlocprovider', 'c')
                              when 'b' then true when 'c' then d.datcollate in ('C', 'POSIX') else false end
                when 'b' then true when 'c' then c.collcollate in ('C', 'POSIX') else false end as bytewise
       from pg_collation c, pg_database d where c.oid = any($1::oid[]) and d.datname = current_database()`,
      [collationOids],
    );
    return new TypeCatalogue(
      new Map(types.map((type) => [type.oid, type])),
      new Map(collations.map((collation) => [collation.oid, collation])),
    );
  }

  collation(oid: number): Collation | undefined {
    return this.collations.get(oid);
  }

  logical(oid: number, modifier: number): LogicalType {
    const type = this.types.get(oid);
    if (type?.base) return this.logical(type.base, type.modifier);
    if (type?.element) {
      const { delimiter } = this.types.get(type.element) ?? type;
      return {
        kind: "array",
        element: this.logical(type.element, modifier),
        ...(delimiter !== "," && { delimiter }),
      };
    }
    if (!type || oid >= FIRST_USER_OID) return { kind: "text" };
    const sized = modifier >= 0;
    switch (type.name) {
      case "numeric":
        return sized ? decimal(modifier - 4) : { kind: "decimal" };
      case "varchar":
        return sized ? { kind: "text", length: modifier - 4 } : { kind: "text" };
      case "bpchar":
        return sized ? { kind: "text", length: modifier - 4, padded: true } : { kind: "text" };
      case "time":
      case "timestamp":
      case "timestamptz":
        return sized ? { kind: type.name, precision: modifier } : { kind: type.name };
    }
    if (Object.hasOwn(PLAIN, type.name)) return PLAIN[type.name];
    if (!PORTABLE.test(type.name)) return { kind: "text" };
    // A bare `bit` would mean one bit.
    if (!sized) return { kind: "other", name: type.name === "bit" ? "varbit" : type.name };
    return { kind: "other", name: `${type.name}(${modifier})` };
  }

  comparison(oid: number, modifier: number, collationOid: number): Column["comparison"] {
    const type = this.types.get(oid);
    if (type?.base) return this.comparison(type.base, type.modifier, collationOid);
    if (!type || oid >= FIRST_USER_OID) return "source";
    if (type.name === "text" || type.name === "varchar" || (type.name === "bpchar" && modifier >= 0)) {
      const collation = this.collation(collationOid);
      if (collation?.bytewise) return "ordered";
      return collation?.deterministic ? "equality" : "source";
    }
    return /^(bool|int[248]|float[48]|numeric|date|time|timestamp|timestamptz|uuid)$/.test(type.name)
      ? "ordered"
      : "source";
  }
}

/** The scale is 11 signed bits. It may be negative, or exceed the precision. */
function decimal(packed: number): LogicalType {
  const precision = packed >> 16;
  const scale = ((packed & 0x7ff) ^ 1024) - 1024;
  if (scale < 0) return { kind: "decimal", precision: precision - scale, scale: 0 };
  return { kind: "decimal", precision: Math.max(precision, scale), scale };
}

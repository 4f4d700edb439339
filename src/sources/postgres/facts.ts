import { FIRST_USER_OID } from "./types.ts";

export interface ColumnFacts {
  number: number;
  name: string;
  typeOid: number;
  modifier: number;
  collation: number;
  typeName: string;
  /** "s" for stored, "v" for virtual, "" for an ordinary column. */
  generated: string;
  /** Changes whenever the column's catalogue row is written. */
  version: string;
}

/** The table itself, or one of its partitions at any depth. */
export interface MemberFacts {
  oid: number;
  kind: string;
  persistence: string;
  /** Changes when it is rewritten, and when it is detached and attached again. */
  file: string;
  identity: "d" | "i" | "f" | "n";
  /** The identity index's columns; under FULL, the primary key's. Never a deferrable one's. */
  key: string[] | null;
  /** Columns whose old rows hold a default that no change ever carried. */
  backfilled: string[] | null;
}

export interface MembershipFacts {
  publication: string;
  /** Differs if the table has left the publication and come back. */
  id: string;
  /** Differs if the publication's options were changed, even if they were changed back. */
  version: string;
  complete: boolean;
  inserts: boolean;
  viaRoot: boolean;
  generated: boolean;
  columns: number[] | null;
  filtered: boolean;
}

/** All that the catalogue says of a table which bears on its copy. */
export interface TableFacts {
  oid: number;
  schema: string;
  name: string;
  /** Column numbers used so far, by dropped columns too. */
  slots: number;
  readable: boolean;
  owned: boolean;
  rowSecurity: boolean;
  columns: ColumnFacts[] | null;
  members: MemberFacts[];
  /** Enum labels and composite layouts, which change a value's text without a write to its row. */
  spellings: Record<string, string> | null;
  memberships: MembershipFacts[] | null;
}

/** Whether index `i` gives table `m` its key. */
export const IDENTITY_INDEX = `i.indisvalid and i.indimmediate
  and case m.relreplident when 'i' then i.indisreplident when 'n' then false else i.indisprimary end`;

/**
 * Yields `oid` and `facts` for the tables in $1, given the publications' names in $2.
 * It reads catalogue rows only, and so waits for no table's lock.
 */
export function factsQuery(version: number): string {
  const bySchema =
    version >= 150000
      ? "(select s.oid from pg_publication_namespace s where s.pnpubid = p.oid and s.pnnspid = c.relnamespace)"
      : "null::oid";
  return `
  select c.oid, json_build_object(
    'oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'slots', c.relnatts,
    'readable', has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select'),
    'owned', pg_has_role(c.relowner, 'usage'), 'rowSecurity', row_security_active(c.oid),
    'columns', (
      select json_agg(json_build_object(
        'number', a.attnum, 'name', a.attname, 'typeOid', a.atttypid::int8, 'modifier', a.atttypmod,
        'collation', a.attcollation::int8, 'typeName', format_type(a.atttypid, a.atttypmod),
        'generated', a.attgenerated, 'version', a.xmin::text) order by a.attnum)
      from pg_attribute a where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped),
    'members', (
      with recursive tree(oid, attached) as (
        select c.oid, ''
        union all select i.inhrelid, tree.attached || '/' || i.xmin from tree join pg_inherits i on i.inhparent = tree.oid
        where c.relkind = 'p' and not i.inhdetachpending)
      select json_agg((
        select json_build_object(
          'oid', m.oid::int8, 'kind', m.relkind, 'persistence', m.relpersistence,
          'file', m.relfilenode || tree.attached,
          'identity', m.relreplident,
          'key', (
            select json_agg(a.attname order by k.place)
            from pg_index i, unnest(i.indkey::int2[]) with ordinality k(number, place), pg_attribute a
            where i.indrelid = m.oid and k.place <= i.indnkeyatts
              and a.attrelid = m.oid and a.attnum = k.number
              and ${IDENTITY_INDEX}),
          'backfilled', (
            select json_agg(a.attname order by a.attnum) from pg_attribute a
            where a.attrelid = m.oid and a.atthasmissing))
        from pg_class m where m.oid = tree.oid) order by tree.oid <> c.oid, tree.oid)
      from tree),
    'spellings', (
      with recursive used(oid) as (
        select a.atttypid from pg_attribute a where a.attrelid = c.oid and a.atttypid >= ${FIRST_USER_OID}
        union select part.oid from used join pg_type t using (oid), lateral (
          select t.typbasetype union all select t.typelem
          union all select r.rngsubtype from pg_range r where t.oid in (r.rngtypid, r.rngmultitypid)
          union all select a.atttypid from pg_attribute a where a.attrelid = t.typrelid) part(oid)
        where part.oid >= ${FIRST_USER_OID})
      select json_object_agg(s.oid, s.spelling order by s.oid) from used, lateral (
        select e.oid, e.enumlabel::text from pg_enum e where e.enumtypid = used.oid
        union all select t.oid, string_agg(a.attnum::text, ',' order by a.attnum)
        from pg_type t join pg_attribute a on a.attrelid = t.typrelid
        where t.oid = used.oid and not a.attisdropped group by t.oid) s(oid, spelling)),
    'memberships', (
      select json_agg(json_build_object(
        'publication', p.pubname, 'id', coalesce(whole.oid, r.oid)::text, 'version', p.xmin::text,
        'complete', p.pubinsert and p.pubupdate and p.pubdelete and p.pubtruncate, 'inserts', p.pubinsert,
        'viaRoot', p.pubviaroot, 'generated', coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false),
        'columns', case when whole.oid is null then to_jsonb(r) -> 'prattrs' end,
        'filtered', whole.oid is null and to_jsonb(r) ->> 'prqual' is not null) order by p.oid)
      from pg_publication p
      left join pg_publication_rel r on r.prpubid = p.oid and r.prrelid = c.oid
      cross join lateral (select case when p.puballtables then p.oid else ${bySchema} end) whole(oid)
      where p.pubname = any($2::name[]) and coalesce(whole.oid, r.oid) is not null)
  )::text as facts
  from pg_class c join pg_namespace n on n.oid = c.relnamespace where c.oid = any($1::oid[])`;
}

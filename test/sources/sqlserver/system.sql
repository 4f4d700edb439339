-- SQL Server's catalogue, conversions and Change Tracking, as far as the tests need them, in PostgreSQL.
-- Each rule names the page of Microsoft's documentation that it comes from. "Assumed" marks the rest.
create schema dbo;
create schema sys;
create schema tracking;
set search_path = sys;

create collation sql_latin1_general_cp1_ci_as (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
create collation latin1_general_bin2 from "C";
create operator + (leftarg = text, rightarg = text, function = textcat);

create table settings (tracking boolean, snapshots int, fork uuid, cleanup_version bigint);
insert into settings values (false, 0, gen_random_uuid(), 0);
create table grants (principal text, object_id int, permission text);
create table tracked (object_id int primary key, begin_version bigint, since timestamp);
create table commits (xid xid8 primary key, version bigint unique);

-- Session and metadata functions.
create function db_name() returns text return current_database();
create function db_id() returns int return 5;
create function schema_name() returns text return 'dbo';
create function user_name() returns text return current_setting('mssql.login');
create function serverproperty(text) returns int return case $1 when 'EngineEdition' then 3 end;
create function quotename(text) returns text return '[' || replace($1, ']', ']]') || ']';
create function columnproperty(int, text, text) returns int return null::int;
create function len(text) returns int return length(rtrim($1));
create function may(object int, wanted text) returns boolean
  return user_name() = 'sa' or exists (
    select from grants where principal = user_name() and coalesce(object_id, object) = object
      and permission = coalesce(wanted, permission));

-- A column's type is a domain that is named as the type was declared, such as "decimal(10,2)".
create view types as
  select oid::int as id, part[1] as name, nullif(part[2], 'max')::int as size, part[3]::int as scale
  from pg_type, regexp_match(typname collate "C", '^(\w+)(?:\((\w+)(?:,(\d+))?\))?$') as part
  where typtype = 'd' and typnamespace = 'sys'::regnamespace;
create function type_name(int) returns text return (select name from types where id = $1);

create view databases as select db_name() as name, snapshots as snapshot_isolation_state from settings;
create view database_recovery_status as select db_id() as database_id, fork as recovery_fork_guid from settings;
create view schemas as select oid::int as schema_id, nspname::text as name from pg_namespace;
-- "Metadata visibility configuration": a login sees the tables on which it has some permission.
create view tables as
  select c.oid::int as object_id, relname::text as name, schema_id, 0 as is_ms_shipped, reltuples
  from pg_class c join schemas s on schema_id = relnamespace::int
  where relkind = 'r' and s.name !~ '^(sys|tracking|information_schema|pg_.*)$' and may(c.oid::int, null);
create function has_perms_by_name(text, text, text) returns int return (
  select may(object_id, $3)::int from tables t join schemas s using (schema_id)
  where quotename(s.name) || '.' || quotename(t.name) = $1);
create view partitions as select object_id, 1 as index_id, greatest(reltuples, 0)::bigint as rows from tables;
create view columns as
  select attrelid::int as object_id, attnum as column_id, attname::text as name,
    id as user_type_id, id as system_type_id, 0 as is_computed, null::int as encryption_type,
    coalesce(size * case when name like 'n%char' then 2 else 1 end, -1) as max_length,
    case name when 'money' then 19 when 'smallmoney' then 10 else coalesce(size, 0) end as precision,
    case when name like '%money' then 4 when name = 'datetime' then 3
      when name in ('time', 'datetime2', 'datetimeoffset') then size else coalesce(scale, 0) end as scale,
    case when name like '%char' then (select collname::text from pg_collation where oid = attcollation) end
      as collation_name
  from pg_attribute join types on id = atttypid::int where attnum > 0 and not attisdropped;
create view indexes as
  select indrelid::int as object_id, indexrelid::int as index_id, indisprimary::int as is_primary_key from pg_index;
create view index_columns as
  select indrelid::int as object_id, indexrelid::int as index_id, column_id, key_ordinal::int
  from pg_index, unnest(indkey) with ordinality as key (column_id, key_ordinal);
create view change_tracking_tables as select object_id, begin_version from tracked;
-- "Internal tables": one for each tracked table. Assumed: switching tracking on makes it anew.
create view internal_tables as
  select object_id as parent_object_id, 209 as internal_type, since as create_date from tracked;

-- "CAST and CONVERT". Times are stored as the text of style 121, since PostgreSQL has only six decimals.
create function as_text(value anyelement, style int) returns text language sql stable as $$
  select case
    when value is null then null
    when kind ~ 'money' and style not in (2, 126) then round(concat(value)::numeric, 2)::text
    when kind ~ '^(small)?datetime$' and style <> 121 then to_char(concat(value)::timestamp, 'Mon DD YYYY HH12:MIAM')
    when kind ~ '^(float|real)' then to_char(concat(value)::float8, '9.99999EEEE')
    when kind ~ '^(uuid|uniqueidentifier)' then upper(concat(value))
    else concat(value) end
  from (select pg_typeof(value)::text as kind) as declared $$;
create function as_time(value text, scale int) returns text return (
  select part[1] || case when scale > 0 then '.' || rpad(coalesce(part[2], ''), scale, '0') else '' end
  from regexp_match(value, '^(.*?\d\d:\d\d:\d\d(?!:))(?:\.(\d+))?(?: .*)?$') as part);
create function switchoffset(value text, zone text) returns text return
  to_char((left(value, 19) || right(value, 6))::timestamptz at time zone zone::interval, 'YYYY-MM-DD HH24:MI:SS')
  || substr(left(value, -6), 20) || zone;

-- CHANGE_TRACKING_CURRENT_VERSION: that of the last committed transaction, or NULL if tracking is off.
create function change_tracking_current_version() returns bigint stable
  return (select coalesce((select max(version) from commits), 0) from settings where tracking);

-- CHANGE_TRACKING_MIN_VALID_VERSION: moved by enabling, cleanup and TRUNCATE; NULL without permission.
create function change_tracking_min_valid_version(int) returns bigint stable return (
  select greatest(begin_version, cleanup_version) from tracked, settings
  where object_id = $1 and may($1, 'VIEW CHANGE TRACKING'));

-- "Work with change tracking": a transaction takes one version, in the order of commits.
create function take_version() returns trigger language plpgsql as $$ begin
  perform pg_advisory_xact_lock(1);
  update commits set version = (select coalesce(max(version), 0) + 1 from commits) where xid = new.xid;
  return null;
end $$;
create constraint trigger at_commit after insert on commits initially deferred
  for each row execute function take_version();

-- "sys.change_tracking_tables": TRUNCATE resets begin_version. CHANGETABLE: it tracks no deletes.
-- Assumed, as the worst case for a reader: it takes no new version.
create function on_truncate() returns trigger language plpgsql as $$ begin
  execute format('delete from tracking.t%s', tg_relid);
  update tracked set begin_version = change_tracking_current_version() where object_id = tg_relid::int;
  return null;
end $$;

create procedure enable_tracking(target regclass) language plpgsql as $body$
declare
  id int := target::int;
  names text[] := array(
    select quote_ident(name) from columns join indexes using (object_id)
      join index_columns using (object_id, index_id, column_id)
    where object_id = id and is_primary_key = 1 order by key_ordinal);
  key text := array_to_string(names, ', ');
  old_key text := 'old.' || array_to_string(names, ', old.');
  new_key text := 'new.' || array_to_string(names, ', new.');
begin
  if key = '' or change_tracking_current_version() is null then raise 'Cannot enable change tracking.'; end if;
  insert into tracked values (id, change_tracking_current_version(), clock_timestamp());
  execute format('create table tracking.t%s as select %s, null::xid8 as xid, null::text as op from %s limit 0',
    id, key, target);
  execute format('alter table tracking.t%s add seq bigserial', id);

  -- CHANGETABLE: a changed key is a delete and an insert. Assumed: so is a key that is only spelled anew.
  execute format($$create function tracking.record%1$s() returns trigger language plpgsql as $f$
    declare moved boolean := tg_op <> 'UPDATE' or concat(row(%2$s)) collate "C" <> concat(row(%3$s));
    begin
      insert into commits values (pg_current_xact_id()) on conflict do nothing;
      if moved and tg_op <> 'INSERT' then insert into tracking.t%1$s values (%2$s, pg_current_xact_id(), 'D'); end if;
      if tg_op <> 'DELETE' then
        insert into tracking.t%1$s values (%3$s, pg_current_xact_id(), case when moved then 'I' else 'U' end);
      end if;
      return null;
    end $f$ $$, id, old_key, new_key);
  execute format('create trigger tracked after insert or update or delete on %s
    for each row execute function tracking.record%s()', target, id);
  execute format('create or replace trigger truncated after truncate on %s execute function on_truncate()', target);

  -- CHANGETABLE: one row for each key changed after the version, with an operation relative to that
  -- version; a delete and then an insert is an update; the creation version is that of the last insert.
  -- Assumed: a version that is too old raises no error, and the key has its latest spelling.
  execute format($$create view tracking.v%1$s as select %2$s, null::bigint as sys_change_version,
    null::bigint as sys_change_creation_version, null::text as sys_change_operation from tracking.t%1$s$$, id, key);
  execute format($$create function tracking.%3$I(since bigint) returns setof tracking.v%1$s stable language sql as $f$
    select distinct on (%2$s) %2$s, version, max(version) filter (where op = 'I') over same_key,
      case when op = 'D' then 'D' when first_value(op) over same_key = 'I' then 'I' else 'U' end
    from tracking.t%1$s join commits using (xid) where version > $1
    window same_key as (partition by %2$s order by seq rows between unbounded preceding and unbounded following)
    order by %2$s, seq desc $f$ $$,
    id, key, (select s.name || '.' || t.name from tables t join schemas s using (schema_id) where object_id = id));
end $body$;

-- "Manage change tracking": switching it off, or dropping the table, removes all that was tracked.
create procedure disable_tracking(target regclass) language plpgsql as $$ begin
  delete from tracked where object_id = target::int;
  execute format('drop trigger if exists truncated on %s', target);
  execute format('drop function if exists tracking.record%s cascade', target::int);
  execute format('drop table if exists tracking.t%s cascade', target::int);
end $$;

-- What the background task does to changes older than the retention period.
create procedure clean_up() language plpgsql as $$
declare id int;
begin
  update settings set cleanup_version = change_tracking_current_version();
  for id in select object_id from tracked loop execute format('delete from tracking.t%s', id); end loop;
end $$;

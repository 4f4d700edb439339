import assert from "node:assert/strict";
import type { QueryResult } from "pg";
import type { Bench, Database } from "./case.ts";
import type { Pipeline } from "./pipeline.ts";

/** The workload: a table of 12 columns and about 220 bytes a row. */
export const ORDERS = `create table orders (
  id bigint primary key, customer int, region text, status text, amount numeric(12,2), quantity int,
  weight float8, paid boolean, created_at timestamptz, ship_on date, token uuid, note text)`;

/** `customer` is spread evenly from 0 up to this, so a bound on it keeps a known share of the rows. */
export const CUSTOMERS = 100_000;

export function insertOrders(table: string, from: number, count: number): string {
  return `insert into ${table} select id, id * 7919 % ${CUSTOMERS},
      (array['eu', 'us', 'apac', 'latam'])[1 + id % 4], (array['new', 'packed', 'shipped'])[1 + id % 3],
      id * 31 % 1000000 / 100.0, 1 + id % 20, id % 9973 / 7.0, id % 5 > 0,
      timestamptz '2030-01-01 00:00+00' + id * interval '1.001 s', date '2030-01-01' + (id % 900)::int,
      md5(id::text)::uuid, concat_ws(' ', 'Leave at door', md5(id || 'a'), md5(id || 'b'), left(md5(id || 'c'), 20))
    from generate_series(${from}::bigint, ${from + count - 1}) id`;
}

/** Leaves the server with no chore that could fall into a timing. */
export async function settle({ client }: Database): Promise<void> {
  await client.query("vacuum analyze");
  await client.query("checkpoint");
}

/** A new server with 2M orders. */
export async function shop(bench: Bench): Promise<{ source: Database; rows: number }> {
  const source = await bench.postgres();
  const rows = bench.scaled(2_000_000);
  await source.client.query(`${ORDERS}; ${insertOrders("orders", 1, rows)}`);
  await settle(source);
  return { source, rows };
}

/**
 * Commits about 1M changes, 1,000 a transaction: 40% inserts, 50% updates and 10% deletes of scattered
 * rows. The last one inserts order 0. Returns how many there were.
 */
export async function changeOrders(bench: Bench, source: Database, rows: number): Promise<number> {
  const scattered = (step: number, from: number, count: number) =>
    `id = any (array(select 1 + n * ${step} % ${rows} from generate_series(${from}::bigint, ${from + count - 1}) n))`;
  let changes = 1;
  for (let turn = 0; turn < bench.scaled(1000); turn++) {
    const results = await source.client.query(`${insertOrders("orders", rows + 1 + turn * 400, 400)};
      update orders set status = 'returned', amount = amount + 1 where ${scattered(1_299_709, turn * 500, 500)};
      delete from orders where ${scattered(15_485_863, turn * 100, 100)}`);
    for (const { rowCount } of results as unknown as QueryResult[]) changes += rowCount ?? 0;
  }
  await settle(source);
  await source.client.query(insertOrders("orders", 0, 1));
  return changes;
}

const ROW_HASH = `left(md5(concat_ws('|', id, customer, region, status, amount, quantity, round(weight * 1e9)::bigint,
  paid::int, round(extract(epoch from created_at) * 1000)::bigint, ship_on, token, note)), 15)`;

/** A count and a sum of row hashes, which share no code with rowsift's own `verify`. */
export async function postgresDigest({ client }: Database, from = "orders"): Promise<unknown> {
  const sum = `sum(('x' || ${ROW_HASH})::bit(60)::bigint)`;
  return (await client.query(`select count(*)::text as count, ${sum}::text as sum from ${from}`)).rows;
}

export function duckdbDigest(pipeline: Pipeline, from = "public.orders"): Promise<unknown> {
  return pipeline.query(
    `select count(*)::text as count, sum(('0x' || ${ROW_HASH})::bigint)::text as sum from ${from}`,
  );
}

export async function assertCopied(source: Database, pipeline: Pipeline, where = "true"): Promise<void> {
  assert.deepEqual(await duckdbDigest(pipeline), await postgresDigest(source, `orders where ${where}`));
}

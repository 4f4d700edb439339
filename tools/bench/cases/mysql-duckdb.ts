import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import mysql from "mysql2/promise";
import { type MysqlFlavor, startMysql } from "../../servers/index.ts";
import { type Bench, type Measurement, timed } from "../case.ts";

const ORDERS = `create table orders (
  id bigint primary key, customer int, region varchar(10), status varchar(10), amount decimal(12,2), quantity int,
  weight double, paid bool, created_at datetime(3), ship_on date, token char(32), note varchar(200))`;

/** Leaves out the float and the time, which the two sides print differently. `verify` covers those. */
const ROW_HASH =
  "left(md5(concat_ws('|', id, customer, region, status, amount, quantity, paid, ship_on, token, note)), 15)";

/** `count` is at most 1,000. */
function insertOrders(from: number, count: number): string {
  return `insert into orders select id, id * 7919 % 100000, elt(1 + id % 4, 'eu', 'us', 'apac', 'latam'),
      elt(1 + id % 3, 'new', 'packed', 'shipped'), id * 31 % 1000000 / 100, 1 + id % 20, id % 9973 / 7e0, id % 5 > 0,
      '2030-01-01' + interval id * 1001000 microsecond, '2030-01-01' + interval id % 900 day, md5(id),
      concat_ws(' ', 'Leave at door', md5(-id), md5(id + 0.5), left(md5(id * 3), 20))
    from (select n + ${from} as id from numbers where n < ${count}) ids`;
}

/** A server whose buffer pool holds the table, and whose redo log needs no checkpoint during a timing. */
async function start(bench: Bench, flavor: MysqlFlavor, settings: Record<string, string | number>) {
  const redo = flavor === "mysql" ? "innodb_redo_log_capacity" : "innodb_log_file_size";
  const server = await startMysql({
    flavor,
    settings: { innodb_buffer_pool_size: "1G", [redo]: "1G", ...settings },
  });
  bench.defer(server.stop);
  const client = await mysql.createConnection({
    ...server.connection,
    multipleStatements: true,
    supportBigNumbers: true,
    bigNumberStrings: true,
  });
  bench.defer(() => client.end());
  const query = async (sql: string) => (await client.query<mysql.RowDataPacket[]>(sql))[0];
  const digest = () =>
    query(
      `select count(*) as count, sum(cast(conv(${ROW_HASH}, 16, 10) as unsigned)) as sum from shop.orders`,
    );
  return { ...server, client, query, digest };
}

/**
 * 1M orders, then about 1M changes, 1,000 a transaction: 40% inserts, 50% updates and 10% deletes of
 * scattered rows. The replica has the server's default workers and durability.
 */
async function race(bench: Bench, flavor: MysqlFlavor): Promise<Measurement[]> {
  const source = await start(bench, flavor, {});
  const replica = await start(bench, flavor, { server_id: 2 });
  const role = flavor === "mysql" ? "source" : "master";
  await replica.query(`change ${flavor === "mysql" ? "replication source" : "master"} to ${role}_host = '${source.host}',
    ${role}_port = ${source.port}, ${role}_user = '${source.user}', ${role}_password = '${source.password}',
    ${flavor === "mysql" ? "source_auto_position = 1, source_ssl = 1" : "master_use_gtid = slave_pos"}`);
  async function replicateUpTo(id: number) {
    const arrived = () => replica.query(`select 1 from shop.orders where id = ${id}`).catch(() => []);
    const timing = await timed(async () => {
      await replica.query("start replica");
      while ((await arrived()).length === 0) await sleep(10);
    });
    await replica.query("stop replica");
    return timing;
  }

  const turns = bench.scaled(1000);
  const rows = turns * 1000;
  await source.query(`create database shop; use shop; ${ORDERS}; create table numbers (n int primary key);
    insert into numbers values ${Array.from({ length: 1000 }, (_, n) => `(${n})`)}`);
  for (let turn = 0; turn < turns; turn++) await source.query(insertOrders(1 + turn * 1000, 1000));
  await replicateUpTo(rows);
  const pipeline = bench.pipeline({ source: `${source.url}/shop`, tables: { orders: {} } });
  const load = await pipeline.runOnce();
  // Otherwise the replica would begin by searching the first rows' file for its GTIDs.
  await source.query("flush binary logs");

  const scattered = (step: number, from: number, count: number) =>
    `id in (${Array.from({ length: count }, (_, n) => 1 + (((from + n) * step) % rows))})`;
  let changes = 1;
  for (let turn = 0; turn < turns; turn++) {
    const [results] = await source.client.query<
      mysql.ResultSetHeader[]
    >(`begin; ${insertOrders(rows + 1 + turn * 400, 400)};
      update orders set status = 'returned', amount = amount + 1 where ${scattered(1_299_709, turn * 500, 500)};
      delete from orders where ${scattered(15_485_863, turn * 100, 100)}; commit`);
    for (const { affectedRows } of results) changes += Number(affectedRows);
  }
  await source.query(insertOrders(0, 1));
  const [catchUp, theirs] = await bench.inTurn(
    () => pipeline.runOnce(),
    () => replicateUpTo(0),
  );

  const expected = await source.digest();
  const sum = `sum(('0x' || ${ROW_HASH})::bigint)::text as sum`;
  assert.deepEqual(await pipeline.query(`select count(*)::text as count, ${sum} from shop.orders`), expected);
  assert.deepEqual(await replica.digest(), expected);
  await pipeline.command("verify");
  await bench.close();

  const name = flavor === "mysql" ? "MySQL" : "MariaDB";
  return [
    { what: `${name} load`, rows, ...load },
    { what: `${name} catch-up`, rows: changes, ...catchUp, beside: { what: `${name} replica`, ...theirs } },
  ];
}

/** A load and a catch-up into DuckDB, beside the server's own replica applying the same log. */
export default async function (bench: Bench): Promise<Measurement[]> {
  return [...(await race(bench, "mysql")), ...(await race(bench, "mariadb"))];
}

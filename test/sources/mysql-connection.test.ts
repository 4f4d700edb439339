import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { Connection } from "../../src/drivers/mysql/connection.ts";
import { quoteName, quoteText } from "../../src/drivers/mysql/quote.ts";
import type { MysqlOptions } from "../../tools/servers/index.ts";
import { mysqlServer } from "../support/servers.ts";
import { MysqlSession } from "../support/sources/mysql.ts";
import { changesIn, Follower } from "./follower.ts";
import { BOTH, create, followed, MARIADB } from "./mysql/support.ts";

const directory = mkdtempSync(join(tmpdir(), "rowsift-mysql-tls-"));
afterAll(() => rmSync(directory, { recursive: true }));

/** A server with a self-signed certificate, which is kept as NAME.crt. */
function certified(name: string, address: string): MysqlOptions {
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=${name}
    -addext subjectAltName=${address} -keyout ${name}.key -out ${name}.crt`;
  execFileSync("openssl", request.split(/\s+/), { cwd: directory, stdio: "pipe" });
  const path = join(directory, name);
  return { flavor: "mariadb", settings: { ssl_cert: `${path}.crt`, ssl_key: `${path}.key` } };
}

const SERVERS = {
  named: certified("named", "IP:127.0.0.1"),
  misnamed: certified("misnamed", "DNS:localhost"),
  plain: MARIADB,
};

async function open(url: string): Promise<Connection> {
  const connection = await Connection.open({
    endpoint: { url, directory },
    signal: new AbortController().signal,
    side: "source",
  });
  onTestFinished(() => connection.close());
  return connection;
}

test.each([
  ["plain", "", "clear"],
  ["plain", "sslmode=require", "SOURCE_TLS_FAILED"],
  ["misnamed", "", "encrypted"],
  ["misnamed", "sslmode=disable", "clear"],
  ["misnamed", "sslmode=require", "encrypted"],
  ["misnamed", "sslmode=require&sslrootcert=named.crt", "SOURCE_TLS_FAILED"],
  ["misnamed", "sslmode=verify-ca&sslrootcert=misnamed.crt", "encrypted"],
  ["misnamed", "sslmode=verify-full&sslrootcert=misnamed.crt", "SOURCE_TLS_FAILED"],
  ["named", "sslmode=verify-full&sslrootcert=named.crt", "encrypted"],
  ["named", "sslmode=verify-full", "SOURCE_TLS_FAILED"],
  ["named", "sslmode=always", "URL_INVALID"],
  ["named", "ssl=true", "URL_INVALID"],
] as const)("a %s server with ?%s: %s", async (server, parameters, expected) => {
  const { url } = await mysqlServer(SERVERS[server]);
  const outcome = await open(`${url}?${parameters}`)
    .then((connection) => connection.rows("show status like 'Ssl_cipher'"))
    .then(
      ([[, cipher]]) => (cipher ? "encrypted" : "clear"),
      ({ code }) => code,
    );
  expect(outcome).toBe(expected);
});

test("names and text stay data, and errors quote neither them nor the password", async () => {
  const { url, password } = await mysqlServer(MARIADB);
  const connection = await open(url);
  const odd = "private'); \\' `\" ? é";
  const { fields, rows } = await connection.table(`select ${quoteText(`${odd}\0`)} as ${quoteName(odd)}`);
  expect([fields[0].name, rows]).toEqual([odd, [[`${odd}\0`]]]);

  const errors = await Promise.all(
    [connection.rows(`select ${quoteName(odd)}`), open(url.replace(password, `${password}x`))].map(
      (failing) => failing.catch((error) => error),
    ),
  );
  expect(errors.map(({ code }) => code)).toEqual(["SOURCE_QUERY_FAILED", "SOURCE_LOGIN_FAILED"]);
  expect(JSON.stringify(errors)).not.toMatch(new RegExp(`private|${password}`));
});

test.each(BOTH)(
  "$flavor: after a failover, the stream goes on from its GTIDs on the replica",
  async (options) => {
    const { database, follower, selection } = await followed(options, "create table t (id int primary key)");
    const replica = await mysqlServer({ ...options, settings: { server_id: 2, log_slave_updates: "ON" } });
    const there = await MysqlSession.open(replica);
    onTestFinished(() => there.close());
    const { host, port, user, password } = database.server;
    await there.run(
      options === MARIADB
        ? `change master to master_host = '${host}', master_port = ${port}, master_user = '${user}', master_password = '${password}',
           master_use_gtid = slave_pos; flush binary logs; start slave`
        : `change replication source to source_host = '${host}', source_port = ${port}, source_user = '${user}',
           source_password = '${password}', source_auto_position = 1, source_ssl = 1; flush binary logs; start replica`,
    );
    await database.run("insert into t values (1)");
    await follower.drain();
    await follower.close();
    await database.run("insert into t values (2)");
    await expect.poll(() => there.query(`select id from ${database.schema}.t`)).toHaveLength(2);
    await there.run(`stop replica; insert into ${database.schema}.t values (3)`);

    const url = database.url.replace(`:${port}/`, `:${replica.port}/`);
    const promoted = new Follower({ ...database, url }, create, follower.attachment);
    await promoted.follow([selection]);
    expect(changesIn(await promoted.drain()).map(([, id]) => id)).toEqual(["2", "3"]);

    // The old primary lacks the third row's transaction.
    const back = new Follower(database, create, promoted.attachment);
    await expect(back.follow([selection])).rejects.toMatchObject({ code: "LOG_GAP" });
  },
);

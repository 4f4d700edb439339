import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import pg from "pg";
import { startPostgres } from "../servers/index.ts";

const BINARY = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

const SHOP = `create table orders (id int primary key, customer text, region text, amount numeric(8,2), card text);
  insert into orders values
    (1, 'Ada', 'eu', 120.00, '4111-0001'),
    (2, 'Bao', 'us', 75.50, '4111-0002'),
    (3, 'Cleo', 'eu', 19.99, '4111-0003'),
    (4, 'Dev', 'apac', 310.25, '4111-0004'),
    (5, 'Emil', 'eu', 42.00, '4111-0005')`;

const CONFIG = `source: \${SHOP_URL}
destination: duckdb:shop.duckdb
tables:
  public.orders:
    where: region = 'eu'
    columns: { exclude: [card] }
`;

const CHANGES = [
  ["update orders set region = 'us' where id = 1", "leaves the filter"],
  ["update orders set region = 'eu' where id = 2", "enters it"],
  ["update orders set amount = 24.99 where id = 3", "stays in it"],
  ["delete from orders where id in (4, 5)", "4 was never copied"],
  ["insert into orders values (6, 'Fay', 'eu', 8.75, '4111-0006')", "is new"],
];

function say(heading: string, body = ""): void {
  console.log(`\n${heading}`);
  if (body) console.log(body.trimEnd().replace(/^/gm, "    "));
}

function asTable(rows: Record<string, unknown>[]): string {
  const lines = [
    Object.keys(rows[0]),
    ...rows.map((row) => Object.values(row).map((value) => String(value ?? ""))),
  ];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((line) => line[column].length)));
  return lines
    .map((line) =>
      line
        .map((cell, column) => cell.padEnd(widths[column]))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

const server = await startPostgres();
const directory = mkdtempSync(join(tmpdir(), "rowsift-demo-"));
const where = { cwd: directory, env: { ...process.env, SHOP_URL: server.url } };
const shop = new pg.Client(server.url);
await shop.connect();
await shop.query(SHOP);
writeFileSync(join(directory, "rowsift.yaml"), CONFIG);

const pipeline = spawn(process.execPath, [BINARY, "run"], { ...where, stdio: ["ignore", "ignore", "pipe"] });
process.on("SIGINT", () => process.exit(130));
process.on("exit", () => {
  pipeline.kill("SIGKILL");
  rmSync(directory, { recursive: true, force: true });
});

function rowsift(...args: string[]): string {
  return execFileSync(process.execPath, [BINARY, ...args], { ...where, encoding: "utf8", stdio: "pipe" });
}

function copy(sql: string): Record<string, unknown>[] {
  return JSON.parse(rowsift("query", sql, "--json"));
}

async function pipelineRunning(): Promise<void> {
  const printed = [];
  for await (const line of createInterface(pipeline.stderr)) {
    if (line.includes('"msg":"running"')) return;
    printed.push(line);
  }
  throw new Error(`rowsift did not start:\n${printed.join("\n")}`);
}

async function showBothSides(): Promise<void> {
  rowsift("wait");
  say("PostgreSQL has:", asTable((await shop.query("select * from orders order by id")).rows));
  say(
    "DuckDB has:",
    asTable(copy("select * replace (amount::text as amount) from public.orders order by id")),
  );
}

say(`A throwaway PostgreSQL ${server.version} holds a small shop. \`rowsift run\` starts with:`, CONFIG);
await pipelineRunning();
pipeline.stderr.resume();
await showBothSides();

say("The shop goes on:", CHANGES.map(([sql, remark]) => `${sql};  -- ${remark}`).join("\n"));
for (const [sql] of CHANGES) await shop.query(sql);
await showBothSides();

const [journal] = copy(`select schema_name || '."' || table_name || '"' as name from duckdb_tables()
  where table_name like 'orders_JOURNAL_%'`);
const changes = copy(`select _rowsift_op as change, id, region from ${journal.name} order by _rowsift_seq`);
say("The journal has no trace of order 4, nor of where order 1 went:", asTable(changes));
say("`rowsift verify` compares the two sides:", rowsift("verify"));

pipeline.kill("SIGINT");
await once(pipeline, "exit");
say("`rowsift teardown` leaves the source as it was:", rowsift("teardown"));
await shop.end();
await server.stop();

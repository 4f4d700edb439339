import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { scenario, streaming } from "../support/scenario.ts";
import { monitorUrl } from "./support.ts";

const given = `create table orders (id int primary key, region text); create table notes (id int primary key);
               insert into orders values (1, 'eu'), (2, 'us')`;
const tables = { orders: { where: "region = 'eu'" }, notes: {} };

test("metrics and health follow the pipeline, and hold all that the alert rules read", async () => {
  const { source, rowsift } = await streaming({
    given,
    tables,
    config: { monitor: { port: 0 }, merge: { every: "1h" } },
  });
  const url = monitorUrl(rowsift);
  expect((await fetch(`${url}healthz`)).status).toBe(200);

  await source.run("drop table notes");
  await rowsift.caughtUp();
  await source.run(
    `update orders set region = case id when 1 then 'us' else 'eu' end; insert into orders values (3, 'us')`,
  );
  const health = await fetch(`${url}healthz`);
  expect([health.status, await health.json()]).toEqual([
    503,
    { healthy: false, connected: true, failed: ["public.notes"] },
  ]);

  const scrape = async () => (await fetch(`${url}metrics`)).text();
  await expect.poll(scrape).toContain("rowsift_next_merge");
  const metrics = await scrape();
  for (const name of ["rows_loaded", "rows_entered", "rows_left", "changes_skipped"]) {
    expect(metrics).toContain(`rowsift_${name}_total{table="public.orders",pipeline="default"} 1\n`);
  }
  expect(metrics).toContain(
    'rowsift_table_error{table="public.notes",code="TABLE_DROPPED",pipeline="default"} 1',
  );
  const exposed = [...metrics.matchAll(/^# TYPE (\S+)/gm)].map(([, name]) => name);
  const manual = readFileSync("docs/operating.md", "utf8");
  expect(exposed.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  const { rules } = parse(readFileSync("deploy/alerts.yaml", "utf8")).groups[0];
  expect(exposed).toEqual(
    expect.arrayContaining(rules.flatMap(({ expr }: any) => expr.match(/rowsift_\w+/g) ?? [])),
  );

  expect(await (await fetch(`${url}status.json`)).text()).not.toContain(source.password);
  expect((await fetch(url, { method: "POST" })).status).toBe(405);
  expect((await fetch(`${url}package.json`)).status).toBe(404);
  const [foreign] = await once(get(url, { headers: { host: "localhost.example.com" } }), "response");
  expect(foreign.resume().statusCode).toBe(403);
  expect((await rowsift.stop()).status).toBe(0);
});

test("with a token, every path asks for it", async () => {
  const { rowsift } = await streaming({
    given,
    tables,
    config: { monitor: { port: 0, token: "open:sesame" } },
  });
  const status = async (path: string, authorization = "") =>
    (await fetch(monitorUrl(rowsift) + path, { headers: { authorization } })).status;
  for (const path of ["", "metrics", "healthz", "status.json"]) {
    expect([await status(path), await status(path, "Bearer open")]).toEqual([401, 401]);
    expect(await status(path, "Bearer open:sesame")).toBe(200);
  }
  expect(await status("", `Basic ${btoa("anyone:open:sesame")}`)).toBe(200);
  expect(rowsift.output).not.toContain("sesame");
});

test("an open address without a token, or a port in use, stops run before it makes a slot", async () => {
  const { source, rowsift } = await scenario({
    given,
    tables,
    config: { monitor: { port: 0, host: "0.0.0.0" } },
  });
  expect(await rowsift.command("run")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("MONITOR_NEEDS_TOKEN"),
  });
  rowsift.configure({ monitor: undefined });
  expect(await rowsift.command("run", "--monitor", String(source.server.port))).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("MONITOR_UNAVAILABLE"),
  });
  expect(await source.slots()).toEqual([]);
});

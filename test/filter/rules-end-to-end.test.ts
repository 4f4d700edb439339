import { createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { scenario } from "../support/scenario.ts";

const hmac = (text: string) => createHmac("sha256", "a long secret").update(text).digest("hex");

test("masks, names and types hold through a load and the stream, under a hashed key", async () => {
  const { source, destination, rowsift } = await scenario({
    given: `create table people (login text primary key, region text, phone text, pay numeric, ssn text);
            insert into people values ('hush-1', 'eu', 'hush', 1.5, 'hush'), ('hush-2', 'eu', null, 2, 'hush'),
              ('hush-3', 'eu', null, 3, 'hush'), ('hush-4', 'us', null, 4.125, 'hush')`,
    tables: {
      people: {
        where: "region = 'eu'",
        columns: { exclude: ["region"] },
        mask: { login: "hash", phone: "redact", ssn: "nullify" },
        as: "crm.raw_{table}",
        rename: { pay: "salary" },
        types: { pay: "decimal(8,2)" },
        unrepresentable: "null",
      },
    },
    config: { mask_key: "a long secret" },
  });
  await rowsift.runOnce();
  await source.run(`update people set region = 'us' where login = 'hush-2';
                    delete from people where login = 'hush-3';
                    update people set region = 'eu' where login = 'hush-4'`);
  await rowsift.runOnce();

  expect(
    await destination.query("select login, phone, salary::text, ssn from crm.raw_people order by phone"),
  ).toEqual([
    [hmac("hush-1"), "***", "1.50", null],
    [hmac("hush-4"), null, null, null],
  ]);
  expect(await destination.everything()).not.toContain("hush");
  expect((await rowsift.command("verify")).status).toBe(0);
});

test("a column that is misspelt under defaults is refused before a row moves", async () => {
  const { destination, rowsift } = await scenario({
    given: "create table people (id int primary key, ssn text); insert into people values (1, 'hush')",
    tables: { "*": {} },
    config: { defaults: { columns: { exclude: ["snn"] } } },
  });
  const { status, stderr } = await rowsift.command("run", "--once");
  expect(stderr).toMatch(/snn.*ssn/s);
  expect(status).toBe(2);
  expect(await destination.has("people")).toBe(false);
});

test("a filter's column that is dropped stops the table, and one added in its place mends it", async () => {
  const { source, rowsift, expectEqual } = await scenario({
    given:
      "create table orders (id int primary key, region text); insert into orders values (1, 'eu'), (2, 'us')",
    tables: { orders: { where: "region = 'eu'", columns: { exclude_pattern: "region" } } },
  });
  await rowsift.runOnce();
  await source.run("alter table orders drop region");
  const { status, stdout, stderr } = await rowsift.command("run", "--once");
  expect([status, stdout + stderr]).toEqual([1, expect.stringContaining("dropped or renamed")]);

  await source.run("alter table orders add region text; update orders set region = 'eu' where id = 2");
  await rowsift.runOnce();
  await expectEqual("orders", { where: "region = 'eu'", columns: "id" });
});

test("an imported flysync.ini runs as it is printed", async () => {
  const { destination, rowsift, directory } = await scenario({
    given: `create table people (id int primary key, age int, ssn text); create table other (id int primary key);
            insert into people values (1, 17, 'hush'), (2, 18, 'hush'), (3, null, 'hush')`,
    tables: {},
  });
  const files = {
    "flysync.ini": `svc-remote-filters=replicate,skipeventbyvalue,dropcolumn
      property=replicator.filter.replicate.do=public.people
      property=replicator.filter.skipeventbyvalue.definitionsFile=skip.json
      property=replicator.filter.dropcolumn.definitionsFile=drop.json`,
    "skip.json": `{ "public.people": { "condition":
      { "column": "AGE", "function": "<", "value": 18, "operator": "", "conditions": [] } } }`,
    "drop.json": '[{ "schema": "*", "table": "people", "columns": ["ssn"] }]',
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  const { stdout } = await rowsift.command("import", join(directory, "flysync.ini"), "--home", directory);
  const { tables, skip_rules } = parse(stdout);
  rowsift.configure({ tables, skip_rules });
  await rowsift.runOnce();

  expect(await destination.rows("people")).toEqual([
    ["2", "18"],
    ["3", null],
  ]);
  expect(await destination.has("other")).toBe(false);
});

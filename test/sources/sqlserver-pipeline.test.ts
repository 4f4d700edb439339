import { expect, test } from "vitest";
import { randomHistories } from "../support/histories.ts";
import { scenario, streaming } from "../support/scenario.ts";
import { sqlServerSource } from "../support/sources/sqlserver.ts";
import { CRATES } from "./sqlserver/cases.ts";
import { syntaxErrors } from "./sqlserver/parser.ts";

const source = sqlServerSource();
const DEPOT_5 = { source, given: CRATES, tables: { crates: { where: "depot = 5" } } };

randomHistories("SQL Server's stand-in", { source, lifeCycle: true, seeds: [1] });

test("the copy follows a TRUNCATE, a new column and a cleanup that came while rowsift was stopped", async () => {
  const { source, destination, rowsift } = await streaming(DEPOT_5);
  await source.run("truncate table crates; insert into crates values (4, 5, 'four'), (5, 5, 'five')");
  await source.run("alter table crates add weight int not null default 7");
  await rowsift.caughtUp();
  expect(await destination.rows("crates", "id, weight")).toEqual([
    ["4", "7"],
    ["5", "7"],
  ]);

  await rowsift.kill();
  await source.run("update crates set depot = 1 where id = 4");
  await source.server.cleanUp(source.name);
  await rowsift.runOnce();
  expect(await destination.rows("crates")).toEqual([["5", "5", "five", "7"]]);
});

test("a key that changes its case is in the copy once, in its new spelling", async () => {
  const {
    source: database,
    destination,
    rowsift,
  } = await streaming({
    source,
    given:
      "create table herbs (k varchar(20) primary key); insert into herbs values ('mint'), ('Dill'), ('sage')",
    tables: { herbs: { where: "k in ('mint', 'dill')" } },
  });
  await database.run("update herbs set k = 'MINT' where k = 'mint'");
  await rowsift.caughtUp();

  expect(await destination.rows("herbs")).toEqual([["Dill"], ["MINT"]]);
  expect((await rowsift.command("verify")).status).toBe(0);
});

test("a restored database stops the pipeline, and is loaded again when the config says so", async () => {
  const { source, destination, rowsift } = await scenario(DEPOT_5);
  await source.owner.close();
  const restore = await source.server.backUp(source.name);
  await source.run("delete from crates where id = 1");
  await rowsift.runOnce();
  await restore();

  const refused = await rowsift.command("run", "--once");
  expect(refused.status).toBe(1);
  expect(refused.stderr).toContain("restored");
  rowsift.configure({ on_log_gap: "resync" });
  await rowsift.runOnce();
  expect(await destination.rows("crates", "id")).toEqual([["1"], ["3"]]);
});

test("seven decimals of a second, and money, arrive whole from the load and from the stream", async () => {
  const values = "'2024-02-29 23:59:59.1234567', '2024-03-01 01:00:00.1234567 +05:30', 922337203685477.5807";
  const {
    source: database,
    destination,
    rowsift,
  } = await streaming({
    source,
    given: `create table sales (id int primary key, sold datetime2(7), paid datetimeoffset(7), amount money);
      insert into sales values (1, ${values})`,
    tables: { sales: {} },
  });
  await database.run(`insert into sales values (2, ${values})`);
  await rowsift.caughtUp();
  const row = ["2024-02-29 23:59:59.1234567", "2024-02-29 19:30:00.1234567+00", "922337203685477.5807"];

  expect(await destination.rows("sales", "sold, paid, amount")).toEqual([row, row]);
  expect((await rowsift.command("verify")).status).toBe(0);
});

test("the script of check --sql is valid T-SQL, and is all that an unprepared database needs", async () => {
  const { source, destination, rowsift } = await scenario({
    ...DEPOT_5,
    source: sqlServerSource({ unprepared: true }),
  });
  await source.run(`grant select on crates to ${source.name}`);
  const { stdout: script } = await rowsift.command("check", "--sql");
  expect(syntaxErrors(script)).toBe("");

  for (const statement of script.split("\n").filter((line) => /^\w/.test(line))) await source.run(statement);
  expect((await rowsift.command("check")).status).toBe(0);
  await rowsift.runOnce();
  expect(await destination.rows("crates", "id")).toEqual([["1"], ["3"]]);
});

test("check finds one fault in a database that lacks only snapshot isolation", async () => {
  const { source, rowsift } = await scenario({ ...DEPOT_5, source: sqlServerSource({ unprepared: true }) });
  await source.run(`alter database ${source.name} set change_tracking = on;
    alter table crates enable change_tracking; grant select, view change tracking on crates to ${source.name}`);
  const { status, stdout } = await rowsift.command("check");

  expect(status).toBe(1);
  expect(stdout).toContain("SET ALLOW_SNAPSHOT_ISOLATION ON;");
  expect(stdout).not.toContain("3952");
});

import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import type { MysqlOptions } from "../../../tools/servers/index.ts";
import type { DestinationKind } from "../../support/destination.ts";
import { randomHistories } from "../../support/histories.ts";
import { scenario, streaming } from "../../support/scenario.ts";
import { mysqlSource } from "../../support/sources/mysql.ts";
import { LENIENT, randomRows, samplesFor, wideTable } from "./samples.ts";

const CHINOOK = new URL("fixtures/chinook.sql.gz", import.meta.url);

/** What a user of the real binary sees, from this server into this destination. */
export function stories(name: string, server: MysqlOptions, destination: DestinationKind): void {
  const ends = { source: mysqlSource(server), destination };

  describe(name, () => {
    test("schema changes and a table swap in a backlog leave every value in its own column", async () => {
      const { source, destination, rowsift } = await scenario({
        ...ends,
        given: `create table plots (id int primary key); insert into plots values (1), (2);
          create table kilns (id int primary key, heat int); insert into kilns values (1, 900);
          create table hives (id int primary key, queen text); insert into hives values (1, 'marked');
          create table fares (id int primary key, cents int); insert into fares values (1, 250);
          create table valves (id int primary key, st enum('shut', 'open'), psi int);
          create table bins (id int primary key); insert into bins values (1), (2)`,
        tables: { plots: {}, kilns: {}, hives: {}, fares: {}, valves: {}, bins: {} },
      });
      await rowsift.runOnce();
      await source.run(`alter table plots add soil varchar(9) default 'clay'; alter table plots alter soil set default 'sand';
        insert into plots (id) values (3);
        alter table kilns rename column heat to peak_c; insert into kilns values (2, 1100);
        alter table hives drop queen; alter table hives add queen text; insert into hives values (2, 'new');
        create table fares_next (id int primary key, cents int, band char(1));
        insert into fares_next select id, cents, 'A' from fares;
        rename table fares to fares_prev, fares_next to fares; insert into fares values (2, 400, 'B');
        insert into valves values (1, 'shut', 30);
        alter table valves add flow int after id, modify st enum('stuck', 'open', 'shut');
        insert into valves values (2, 8, 'stuck', 40);
        insert into bins values (3); truncate bins; insert into bins values (2)`);
      await rowsift.runOnce();

      const text = async (table: string, columns: string) =>
        (await destination.rows(table, columns)).join(" | ");
      expect(await text("plots", "id, soil")).toBe("1,clay | 2,clay | 3,sand");
      expect(await text("kilns", "id, peak_c")).toBe("1,900 | 2,1100");
      expect(await text("hives", "id, queen")).toBe("1, | 2,new");
      expect(await text("fares", "id, cents, band")).toBe("1,250,A | 2,400,B");
      expect(await text("valves", "id, flow, st, psi")).toBe("1,,shut,30 | 2,8,stuck,40");
      expect(await text("bins", "id")).toBe("2");
    });

    test("keys, filters and odd values mean the same in the load and, after a lost connection, in the stream", async () => {
      const rows = (first: number) => `set sql_mode = '';
        insert into odos values (${first}, 2001, -1, 4000000000, 16777215), (18446744073709551615 - ${first}, 0, -2, 1, 1);
        insert into deeds values (${first}, '0000-00-00'), (${first} + 1, '1970-01-01'), (${first} + 2, '2011-00-00'), (${first} + 3, '0042-03-04');
        insert into menus values (${first}, 'crème €4', 'œuf', 'thé')`;
      const { source, destination, rowsift, expectEqual } = await streaming({
        ...ends,
        given: `create table herbs (k varchar(20) collate utf8mb4_general_ci primary key, n int);
          insert into herbs values ('anise', 1), ('Basil', 1), ('Dill', 1), ('mint', 1), ('Sage', 1);
          create table odos (id bigint unsigned primary key, made year, s int, u int unsigned, m mediumint unsigned);
          create table deeds (id int primary key, d datetime not null);
          create table menus (id int primary key, v varchar(20), t text, e enum('thé', 'café')) charset latin1;
          ${rows(0)}`,
        tables: {
          herbs: { where: "k like 's%' or k in ('dill', 'Mint')" },
          odos: {},
          deeds: { unrepresentable: "null" },
          menus: {},
        },
      });
      const connections = `select id from information_schema.processlist where user = '${source.schema}'`;
      for (const [id] of await source.query(connections)) await source.run(`kill ${id}`).catch(() => {});
      await source.run(`${rows(10)}; update herbs set n = 2; update herbs set k = 'MINT' where k = 'mint';
        insert into herbs values ('Šafran', 3), ('thyme', 3)`);
      await rowsift.caughtUp();

      expect((await destination.rows("herbs")).join(" | ")).toBe("Dill,2 | MINT,2 | Šafran,3 | Sage,2");
      expect(await destination.everything()).not.toMatch(/anise|Basil|thyme/);
      await expectEqual("odos", { columns: "id, made + 0, s, u, m" });
      await expectEqual("menus");
      const deeds = (await destination.rows("deeds")).map(([, d]) => d);
      expect(deeds.slice(4)).toEqual(deeds.slice(0, 4));
      expect(deeds[0] ?? "0000-00-00 00:00:00").toMatch(/^0000-00-00/);
      expect([deeds[1], deeds[3]].map((d) => d?.slice(0, 10))).toEqual(["1970-01-01", "0042-03-04"]);
      expect((await rowsift.command("verify")).status).toBe(0);
    });

    test("writes during a load, and in minimal, partial or compressed form, arrive once", async () => {
      const { source, rowsift, expectEqual } = await scenario({
        ...ends,
        given: `create table laps (id int primary key); create table tallies (n int);
          create table prefs (id int primary key, n int default 4, live bool, j json, twice int as (n * 2) virtual);
          insert into prefs (id, live, j) values (1, true, json_object('a', 1, 'pad', repeat('p', 500))), (2, false, '[]')`,
        tables: { laps: {}, tallies: {}, prefs: { where: "live = 1" } },
      });
      let loading = true;
      const session = await source.session();
      const writing = (async () => {
        for (let id = 0; loading; id++) {
          await session.run(
            `insert into laps values (${id}); insert into tallies values (${id % 3}); do sleep(0.003)`,
          );
        }
      })();
      await rowsift.start();
      await rowsift.caughtUp();
      loading = false;
      await writing;
      if (server.flavor === "mysql") {
        await source.run("set binlog_row_value_options = PARTIAL_JSON, binlog_transaction_compression = ON");
      }
      await source.run(`update prefs set n = 1, j = json_set(j, '$.a', 2) where id = 1; set binlog_row_image = MINIMAL;
        update prefs set live = true where id = 2; insert into prefs (id, live) values (3, true); delete from tallies where n = 1 limit 1`);
      await rowsift.caughtUp();
      await source.run(
        "update prefs set j = json_set(j, '$.a', 3) where id = 1; update prefs set n = 9 where id = 2",
      );
      await rowsift.caughtUp();

      for (const table of ["laps", "tallies", "prefs"]) await expectEqual(table);
    });

    test("random values of every type are loaded and streamed, and verify", async () => {
      const samples = samplesFor(server.flavor);
      const insert = (first: number) => `${LENIENT}; insert into t values ${randomRows(samples, first, 20)}`;
      const { source, destination, rowsift } = await streaming({
        ...ends,
        given: `${wideTable(samples)}; ${insert(0)}`,
        tables: { t: { unrepresentable: "null" } },
      });
      await source.run(insert(20));
      await rowsift.caughtUp();

      expect(await destination.rows("t", "count(*)")).toEqual([["40"]]);
      const { status, stdout } = await rowsift.command("verify");
      expect(status, stdout).toBe(0);
    });

    test("Chinook copies and verifies, before and after changes", async () => {
      const script = gunzipSync(readFileSync(CHINOOK)).toString();
      const { source, destination, rowsift } = await streaming({
        ...ends,
        given: script.slice(script.indexOf("CREATE TABLE")),
        tables: { "*": {}, Track: { where: "Name like 's%'" } },
      });
      await source.run(`update Track set Name = concat('S', Name) where TrackId % 7 = 0;
        update Invoice set Total = Total * 1.1; delete from PlaylistTrack where PlaylistId = 1`);
      await rowsift.caughtUp();

      const [[tracks]] = await source.query("select count(*) from Track where Name like 's%'");
      expect(await destination.rows("Track", "count(*)")).toEqual([[tracks]]);
      expect(await destination.rows("InvoiceLine", "count(*)")).toEqual([["2240"]]);
      expect((await rowsift.command("verify")).status).toBe(0);
    });
  });

  randomHistories(name, { ...ends, lifeCycle: true, seeds: [1], steps: 80 });
}

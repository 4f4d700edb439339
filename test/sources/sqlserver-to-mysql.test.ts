import { expect, test } from "vitest";
import { mysqlDestination } from "../support/destinations/mysql.ts";
import { scenario } from "../support/scenario.ts";
import { sqlServerSource } from "../support/sources/sqlserver.ts";

const BY_HAND =
  "create table orders (id int primary key, myid int, code varchar(4), amount decimal(19,4), sold datetime(3))";
const SOLD = "2024-02-29 10:20:30.997";

test.each([
  ["that rowsift makes", "", {}],
  ["that was made beforehand", BY_HAND, {}],
  [
    "in which another tool left a row behind",
    `${BY_HAND}; insert into orders values (8, 5, 'old', 0, null)`,
    { if_exists: "adopt" },
  ],
])("a row enters and leaves the filter myid = 5, in a MySQL table %s", async (_, made, options) => {
  const { source, destination, rowsift } = await scenario({
    source: sqlServerSource(),
    destination: mysqlDestination(),
    given: `create table orders (id int primary key, myid int, code char(4), amount money, sold datetime);
      insert into orders values (1, 4, 'ab', 1.2345, '${SOLD}'), (2, 5, 'cd', 2, null), (8, 1, 'old', 0, null),
        (7654321, 4, 'shy', 0, null)`,
    tables: { orders: { where: "myid = 5", ...options } },
  });
  if (made) await destination.run(made);
  const two = ["2", "5", "cd  ", "2.0000", null];
  const copy = async () => {
    await rowsift.caughtUp();
    return destination.rows("orders", "id, myid, code, amount, sold");
  };
  await rowsift.start();
  expect(await copy()).toEqual([two]);

  await source.run("update orders set myid = 5 where id = 1");
  expect(await copy()).toEqual([["1", "5", "ab  ", "1.2345", SOLD], two]);

  await source.run("update orders set myid = 1 where id in (1, 7654321)");
  expect(await copy()).toEqual([two]);
  expect((await rowsift.command("verify")).status).toBe(0);

  await rowsift.kill();
  await source.run("update orders set myid = 1 where id = 2");
  await rowsift.runOnce();
  expect(await destination.rows("orders")).toEqual([]);
  expect((await destination.everything()) + rowsift.output).not.toContain("7654321");
});

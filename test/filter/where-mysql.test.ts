import fc from "fast-check";
import { expect, test } from "vitest";
import { MysqlSource } from "../../src/sources/mysql/source.ts";
import { mysqlSource } from "../support/sources/mysql.ts";
import {
  bare,
  everyComparison,
  quoted,
  type RandomColumn,
  randomFilters,
  randomTable,
} from "./where-random.ts";
import { filterBench } from "./where-support.ts";

const SEED = Number(process.env.ROWSIFT_TEST_SEED ?? 1);
const mysql = { database: mysqlSource(), create: (options: any) => new MysqlSource(options) };

const TEXTS = quoted("|a|A|a |ab|B|é|女|😀x|50%|a_b|a\\\\b|it\\'s|a\\0");
const PATTERNS = [
  ...quoted("|%|_|a%|%b|a_|_x|%\\%|a\\_b|a\\\\\\\\b"),
  "'50!%' escape '!'",
  "'a\\\\b' escape '!'",
];
const TIME_LITERALS = [...quoted("2024-02-29|2024-02-29 23:59|2024-02-29 23:59:59.4"), "date '2024-02-29'"];
const TIMES = quoted("2024-02-29 00:00:00|2024-02-29 23:59:59|2024-02-29 23:59:59.5|1999-01-01 00:00:00");

const COLUMNS: RandomColumn[] = [
  {
    name: "big",
    type: "bigint unsigned",
    values: bare("0 1 10 9007199254740993 18446744073709551615"),
    literals: bare("-1 0.5 9007199254740992 true false"),
  },
  {
    name: "amount",
    type: "decimal(30,2)",
    values: bare("0 -1.5 1.05 100000000000000000000.01"),
    literals: bare("1.049 -1.500"),
  },
  {
    name: "bytewise",
    type: "varchar(9) collate utf8mb4_0900_bin",
    values: TEXTS,
    literals: ['"a"', "N'é'", "'a' 'b'"],
    patterns: PATTERNS,
  },
  { name: "`Caseless`", type: "varchar(9)", values: TEXTS, patterns: PATTERNS },
  { name: "born", type: "date", values: quoted("2024-02-29|2024-03-01|1000-01-01"), literals: TIME_LITERALS },
  { name: "seen", type: "datetime(1)", values: TIMES, literals: TIME_LITERALS },
  { name: "sent", type: "timestamp(1) null", values: TIMES, literals: TIME_LITERALS },
];

const OTHERS = `big
  !big
  big = 1e1
  big div 2 = 5 # why
  big = 1 xor amount > 0
  big = 1 || BIG = 10 && amount < 0
  binary caseless = 'a'
  caseless regexp '^a'
  caseless collate utf8mb4_bin = _utf8mb4'a'
  born + interval 1 day = '2024-03-01'
  timestampdiff(day, born, seen) = 0
  extract(year from seen) = 2024
  cast(amount as signed integer) = 1
  convert(big, char(3)) = '10'
  convert(caseless using binary) = x'61'
  if(big > 1, caseless, 'b') = 'B'`.split("\n");

test("the evaluator, the pushed-down SQL and MySQL agree", async () => {
  const { expectAgreement } = await filterBench(mysql, randomTable(COLUMNS, SEED));
  for (const filter of [...everyComparison(COLUMNS), ...OTHERS]) await expectAgreement(filter);
  const filters = randomFilters(
    COLUMNS,
    OTHERS.map((filter) => `${filter}\n`),
    ["<=>"],
  );
  const property = fc.asyncProperty(filters, async (filter) => {
    await expectAgreement(filter);
  });
  await fc.assert(property, { seed: SEED, numRuns: Number(process.env.ROWSIFT_TEST_RUNS ?? 200) });
});

test.each(["-03:30", "SYSTEM"])("beside a TIMESTAMP, a time is local in the zone %s", async (zone) => {
  const { expectAgreement, bind, context } = await filterBench(
    mysql,
    `set time_zone = '${zone}'; create table t (id int primary key, sent timestamp null, seen datetime);
     insert into t (id, sent) values (1, '2024-02-29 23:59:59'), (2, '2024-03-01 00:00:00'), (3, '2024-03-01 03:00:00')`,
  );
  context.catalogue.timeZone = zone;

  expect(await expectAgreement("sent >= '2024-03-01'")).toEqual([2, 3]);
  expect(
    await expectAgreement("sent between '2024-02-29 23:00' and timestamp '2024-03-01 00:00:00'"),
  ).toEqual([1, 2]);
  await expectAgreement("unix_timestamp(sent) > 1709262000");
  for (const filter of ["date(sent) = '2024-03-01'", "sent > seen", "seen > '2024-03-01 00:00:00+01:00'"]) {
    expect(() => bind(filter), filter).toThrow(expect.objectContaining({ code: "FILTER_TIME_ZONE" }));
  }
});

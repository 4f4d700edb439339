import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { PlanContext } from "../../src/filter/plan.ts";
import { bindConditions, whereCondition } from "../../src/filter/where/index.ts";
import type { Family } from "../../src/filter/where/tree.ts";
import { RowsiftError } from "../../src/model/errors.ts";
import type { Table } from "../../src/model/table.ts";

const TYPES = {
  id: "integer",
  region: "text",
  placed: "date",
  Total: "decimal",
  'a"b]`': "text",
  doc: "json",
};
const table = {
  id: "shop.orders",
  schema: "shop",
  name: "orders",
  columns: Object.entries(TYPES).map(([name, kind]) => ({
    name,
    type: { kind },
    sourceType: kind,
    comparison: "ordered",
  })),
} as Table;

/** Names are shown in «» and strings in ‹›, so that a test sees exactly what was taken for data. */
function bind(family: Family, ...filters: string[]) {
  const syntax = {
    family,
    quoteName: (name: string) => `«${name}»`,
    quoteText: (text: string) => `‹${text}›`,
  };
  const context = { source: { syntax }, catalogue: { timeZone: "UTC" } } as PlanContext;
  const conditions = filters.map((filter) => whereCondition(filter, "rowsift.yaml:7", family));
  return bindConditions(conditions, table, context)?.filter;
}

function refusal(filter: string, family: Family = "postgres"): RowsiftError {
  try {
    bind(family, filter);
  } catch (error) {
    expect(error).toBeInstanceOf(RowsiftError);
    return error as RowsiftError;
  }
  throw new Error(`Accepted: ${filter}`);
}

describe("the SQL of a filter", () => {
  test.each<[Family, string, string]>([
    ["postgres", "REGION='eu'  and\n id<>-1 -- why", "«region» = ‹eu› AND «id» <> -1"],
    ["postgres", `"a""b]\`" = 'x''); drop table t; --\\'`, "«a\"b]`» = ‹x'); drop table t; --\\›"],
    ["postgres", "shop.orders.region = 'a'\n'b'", "«region» = ‹ab›"],
    ["postgres", "id - -1 > - /* */ - id", "«id» - -1 > - - «id»"],
    [
      "postgres",
      "region = 'today' and doc->>'now' = placed::text",
      "«region» = ‹today› AND «doc» ->> ‹now› = «placed»::text",
    ],
    ["mysql", '`a"b]``` = "it\\\'s\\n\\%" # why', "«a\"b]`» = ‹it's\n\\%›"],
    ["mysql", "TOTAL--1 > 0 && id = 1 || id = 2", "«Total» - -1 > 0 AND «id» = 1 OR «id» = 2"],
    [
      "mysql",
      "timestampdiff(DAY, placed, '2024-01-01') div 7",
      "timestampdiff(DAY, «placed», ‹2024-01-01›) DIV 7",
    ],
    ["sqlserver", "[a\"b]]`] = N'x\\' and \"REGION\" !< 'b'", '«a"b]`» = ‹x\\› AND «region» !< ‹b›'],
    [
      "sqlserver",
      "datepart(yy, placed) = convert(int, region, 0)",
      "datepart(yy, «placed») = convert(int, «region», 0)",
    ],
    [
      "sqlserver",
      "try_cast(id as nvarchar(max)) like '[1-3]%'",
      "try_cast(«id» AS nvarchar(max)) LIKE ‹[1-3]%›",
    ],
    ["sqlserver", "false", "(1 = 0)"],
  ])("%s: %s", (family, filter, sql) => {
    expect(bind(family, filter)?.sql).toBe(sql);
  });

  test("several conditions must all hold, and a plain true is none", () => {
    expect(bind("postgres", "id = 1 or id = 2", "true", "region = 'eu'")?.sql).toBe(
      "(«id» = 1 OR «id» = 2) AND «region» = ‹eu›",
    );
    expect(bind("mysql", "id xor id", "id")?.sql).toBe("(«id» XOR «id») AND «id»");
    expect(bind("sqlserver", " (TRUE) ")).toBeUndefined();
    expect(bind("postgres")).toBeUndefined();
  });

  test("it lists what the source must vouch for", () => {
    expect(bind("postgres", `coalesce(Util."Score"(doc -> 'a'), 0) > length(trim(region))`)).toMatchObject({
      columns: [1, 5],
      functions: [{ schema: "util", name: "Score" }, { name: "length" }, { name: "btrim" }],
      operators: [">", "->"],
    });
    expect(bind("postgres", "(region).current_setting = 'on'")?.functions).toEqual([
      { name: "current_setting" },
    ]);
  });
});

describe("a filter is refused, with the place and the reason", () => {
  test.each<[string, string, number, Family?]>([
    ["", "FILTER_SYNTAX", 1],
    ["where id = 1", "FILTER_SYNTAX", 1],
    ["id = 1 and", "FILTER_SYNTAX", 11],
    ["region = 'eu", "FILTER_SYNTAX", 10],
    ["id = 1 /* open", "FILTER_SYNTAX", 8],
    ["id = 1; drop table orders", "FILTER_SYNTAX", 7],
    ["id = 1) or (true", "FILTER_SYNTAX", 7],
    ["id = 1, id = 2", "FILTER_SYNTAX", 7],
    ["id = 1 order by id", "FILTER_SYNTAX", 8],
    ["region = '😀' id", "FILTER_SYNTAX", 14],
    ["region = E'\\0'", "FILTER_SYNTAX", 10],
    ["id = 1 /*! or 1 */", "FILTER_SYNTAX", 8, "mysql"],
    ["id in (select 1)", "FILTER_SUBQUERY", 8],
    ["id = any(array(table other))", "FILTER_SUBQUERY", 16],
    ["id in (values (1))", "FILTER_SUBQUERY", 8],
    ["id = $1", "FILTER_PARAMETER", 6],
    ["id = ?", "FILTER_PARAMETER", 6],
    ["id = :id", "FILTER_PARAMETER", 6],
    ["id = @@spid", "FILTER_PARAMETER", 6, "sqlserver"],
    ["placed > NOW() - interval '1 day'", "FILTER_NOT_IMMUTABLE", 10],
    ["placed = current_date", "FILTER_NOT_IMMUTABLE", 10],
    ["region = user", "FILTER_NOT_IMMUTABLE", 10],
    ["age(placed) > '1 year'", "FILTER_NOT_IMMUTABLE", 1],
    ["placed < 'Today'", "FILTER_NOT_IMMUTABLE", 10],
    ["coalesce(placed, 'tomorrow') > '2024-01-01'", "FILTER_NOT_IMMUTABLE", 18],
    ["region < 'now'::text::timestamp::text", "FILTER_NOT_IMMUTABLE", 10],
    ["placed <@ '[yesterday,)'::daterange", "FILTER_NOT_IMMUTABLE", 11],
    ["placed < CurDate()", "FILTER_NOT_IMMUTABLE", 10, "mysql"],
    ["placed < getdate()", "FILTER_NOT_IMMUTABLE", 10, "sqlserver"],
    ["placed > '01/02/2024'", "FILTER_DATE_AMBIGUOUS", 10],
    ["id = 1 and other.id = 1", "FILTER_UNKNOWN_COLUMN", 12],
    ["orders is null", "FILTER_UNKNOWN_COLUMN", 1],
  ])("%s", (filter, code, position, family) => {
    const error = refusal(filter, family);
    expect(error).toMatchObject({ code, usage: true });
    expect(error.cause).toContain(`rowsift.yaml:7, at character ${position} of`);
  });

  test("an unknown column stops its table and names the nearest", () => {
    expect(refusal("regoin = 'eu'")).toMatchObject({
      scope: { table: "shop.orders" },
      remedy: 'Did you mean "region"?',
    });
    expect(refusal("Total > 0").remedy).toBe('Did you mean "Total"? Write it so, in double quotes.');
    expect(refusal("region = ‘eu’").remedy).toContain("straight quotes");
  });

  test("past the limits on length and nesting, but not below them", () => {
    for (const filter of [
      `region = '${"x".repeat(1_000_000)}'`,
      `${"(".repeat(100_000)}true`,
      `${"not ".repeat(100_000)}true`,
      `id${" + 1".repeat(100_000)} > 0`,
      `id${"::int".repeat(100_000)} > 0`,
    ]) {
      expect(refusal(filter).code).toBe("FILTER_TOO_LARGE");
    }
    expect(bind("postgres", `${"(".repeat(150)}id = 1${")".repeat(150)}`)?.sql).toBe("«id» = 1");
    expect(bind("postgres", `id = 0${" or id = 1".repeat(20_000)}`)?.columns).toEqual([0]);
  });

  test("any jumble of SQL is either bound or refused in so many words", () => {
    const pieces = `id region placed 1 -1.5 'a' '' " ' ( ) ( ) [ ] , . :: = = < + - and or not is null true in between
      like escape case when then end cast( as date interval lower( extract( convert( from array[ at time zone -- /* $$`;
    const jumble = fc.array(fc.constantFrom(...pieces.split(/\s+/)), { maxLength: 7 });
    const property = fc.property(
      fc.constantFrom<Family>("postgres", "mysql", "sqlserver"),
      jumble,
      (family, words) => {
        try {
          bind(family, words.join(" "));
        } catch (error) {
          expect(error).toBeInstanceOf(RowsiftError);
        }
      },
    );
    fc.assert(property, { seed: 1, numRuns: 10_000 });
  });
});

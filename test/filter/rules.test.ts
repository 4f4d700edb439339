import { describe, expect, test } from "vitest";
import { batchOf } from "../../src/model/batch-builder.ts";
import { columnNames, configWith, context, failure, planOf, table } from "../config/support.ts";

const named = (id: string) => ({ schema: id.slice(0, id.indexOf(".")), name: id.slice(id.indexOf(".") + 1) });

describe("which tables", () => {
  test("names, globs and regexes select, and exclusions win", () => {
    const { rules } = configWith(
      `tables: [orders, "audit.log_?", "/sales\\\\.q\\\\d/", '"public"."a.*"']\nexclude_tables: [audit.log_9]`,
    );
    const selected = (id: string) => rules.selects(named(id), "public");
    expect(["public.orders", "audit.log_1", "sales.q1", "public.a.*"].filter((id) => !selected(id))).toEqual(
      [],
    );
    expect(
      ["other.orders", "public.Orders", "audit.log_9", "audit.log_10", "sales.q12", "public.a.b"].filter(
        selected,
      ),
    ).toEqual([]);
    expect(["public.orders", "audit.log_1"].map((id) => rules.names(named(id), "public"))).toEqual([
      true,
      false,
    ]);
  });

  test("a misspelt table is an error with the nearest name, and a pattern may match nothing yet", () => {
    const known = ["public.orders", "public.secrets"].map(named);
    const check = (yaml: string) => () => configWith(yaml).rules.checkNames(known, "public");
    expect(failure(check("tables:\n  ordrs: {}")).message).toMatch(/:4: .*public.ordrs.*"public.orders"/);
    expect(failure(check("tables: ['*']\nexclude_tables: [secret]")).message).toMatch(
      /:4: .*"public.secrets"/,
    );
    expect(check("tables: [later_*]")).not.toThrow();
  });
});

describe("entries that overlap", () => {
  const people = table("public.people", "id region age ssn email phone");

  test("filters are ANDed, exclusions and masks united, and the exact entry's settings win", async () => {
    const plan = planOf(
      `mask_key: k
deletes: soft
defaults: { where: region = 'eu', columns: { exclude: [ssn] }, load: false, mask: { phone: nullify } }
tables:
  people: { where: age = '1' or age = '2', mask: { phone: hash }, if_exists: adopt }
  p*: { columns: { exclude: [region] }, mask: { email: redact }, if_exists: replace }`,
      people,
    );
    expect(columnNames(plan)).toBe("id age email phone");
    expect(plan.columns.map(({ mask }) => mask)).toEqual([undefined, undefined, "redact", "nullify"]);
    expect(plan).toMatchObject({
      load: false,
      target: { ifExists: "adopt", metadata: { deleted: "_rowsift_deleted" } },
    });
    const rows = batchOf(6, [
      ["1", "eu", "2"],
      ["2", "us", "2"],
      ["3", "eu", "3"],
    ]);
    expect([...((await plan.judge?.(rows, new Uint8Array(3).fill(1))) ?? [])]).toEqual([1, 0, 0]);
  });

  test("a shared rule's column need not be in every table, but must be in one", () => {
    const { rules } = configWith("tables: ['*']\ndefaults: { columns: { exclude: [ssn] } }");
    const orders = table("public.orders", "id snn");
    expect(columnNames(rules.plan(orders, context()))).toBe("id snn");
    expect(() => rules.checkColumns([orders, people], "public")).not.toThrow();
    expect(failure(() => rules.checkColumns([orders], "public")).message).toMatch(/:4: .*"ssn".*"snn"/);
    expect(failure(() => rules.plan(table("public.old", "id SSN"), context())).code).toBe("UNKNOWN_COLUMN");
  });

  test("require_filter refuses a table without one, unless it says true", () => {
    const yaml = "require_filter: true\ntables:\n  people: { where: true }\n  orders: {}";
    expect(planOf(yaml, people).selection.filter).toBeUndefined();
    expect(failure(() => planOf(yaml, table("public.orders", "id")))).toMatchObject({
      code: "FILTER_REQUIRED",
      scope: { table: "public.orders" },
      usage: true,
    });
  });
});

describe("names in the destination", () => {
  test("templates, renames and metadata columns all take the destination's case", () => {
    const { rules } = configWith(`
metadata_columns: { updated_at: seen, deleted: gone }
tables: { people: { as: "raw_{schema}.{table}", rename: { e_mail: email } } }`);
    const plan = rules.plan(table("public.people", "id e_mail"), context({ identifiers: "upper" }));
    expect([plan.target.schema, plan.target.name, columnNames(plan)]).toEqual([
      "RAW_PUBLIC",
      "PEOPLE",
      "ID EMAIL",
    ]);
    expect(plan.target.metadata).toEqual({ updatedAt: "SEEN" });
  });

  test.each([
    ["tables: { t: { rename: { a: A } } }"],
    ["tables: [t]\nidentifiers: lower"],
    ["tables: [t]\nmetadata_columns: { inserted_at: a }"],
  ])("%j makes two columns clash", (yaml) => {
    expect(failure(() => planOf(yaml, table("public.t", "id a A"))).code).toBe("NAME_CLASH");
  });
});

describe("keys", () => {
  const keyless = (oldRows: "whole" | "none") => table("public.t", "id a b", { key: [], oldRows });

  test("a table whose log has no key is refused, or appended to", () => {
    expect(failure(() => planOf("tables: [t]", keyless("none")))).toMatchObject({
      code: "NO_KEY",
      usage: false,
    });
    const plan = planOf("tables: { t: { no_key: append } }", keyless("none"));
    expect(plan).toMatchObject({ operations: ["insert"], target: { key: [] } });
  });

  test("whole old rows make a multiset, or let any column be the key", () => {
    expect(planOf("tables: [t]", keyless("whole"))).toMatchObject({
      operations: { length: 3 },
      target: { key: [] },
    });
    const plan = planOf("tables: { t: { key: [b, a], columns: { exclude: [id] } } }", keyless("whole"));
    expect([plan.selection.key, plan.target.key]).toEqual([
      [2, 1],
      [1, 0],
    ]);
  });

  test("a keyless table cannot use a column that the log lacks", () => {
    const source = keyless("whole");
    source.columns[2].unlogged = true;
    const without = "tables: { t: { columns: { exclude: [b] }";
    expect(failure(() => planOf("tables: [t]", source)).code).toBe("COLUMN_NOT_LOGGED");
    expect(failure(() => planOf(`${without}, where: b = 'x' } }`, source)).code).toBe("COLUMN_NOT_LOGGED");
    expect(columnNames(planOf(`${without} } }`, source))).toBe("id a");
  });

  test.each([
    ["key: [a]", "KEY_NOT_LOGGED"],
    ["key: [idd]", "UNKNOWN_COLUMN"],
    ["columns: { exclude: [id] }", "KEY_COLUMN_EXCLUDED"],
    ["mask: { id: redact }", "KEY_COLUMN_MASKED"],
    ["types: { id: int }", "TYPE_NOT_CONVERTIBLE"],
  ])("%s is refused", (option, code) => {
    expect(failure(() => planOf(`tables: { t: { ${option} } }`, table("public.t", "id a")))).toMatchObject({
      code,
      usage: true,
    });
  });

  test("a pattern or a list of others leaves the key in", () => {
    const source = table("public.t", "id a b");
    expect(columnNames(planOf("tables: { t: { columns: { exclude_pattern: i.*|a } } }", source))).toBe(
      "id b",
    );
    expect(columnNames(planOf("tables: { t: { columns: { include: [a] } } }", source))).toBe("id a");
  });
});

describe("rule files", () => {
  const skipping = (name: string) => {
    const condition = { column: "A", function: "equals", value: "x", operator: "", conditions: [] };
    const files = { "skip.json": JSON.stringify({ [name]: { condition } }) };
    return configWith("tables: ['*']\nskip_rules: skip.json", files).rules;
  };

  test("a skip rule finds its table exactly, else in any case if only one fits", () => {
    const filtered = (name: string, ids: string[]) => {
      const rules = skipping(name);
      rules.checkNames(ids.map(named), "public");
      const planning = context();
      planning.catalogue.names = ids.map(named);
      return ids.filter((id) => rules.plan(table(id, "id a"), planning).selection.filter);
    };
    expect(filtered("PUBLIC.ORDERS", ["public.orders", "public.b"])).toEqual(["public.orders"]);
    expect(filtered("public.Orders", ["public.orders", "public.Orders"])).toEqual(["public.Orders"]);
    expect(failure(() => filtered("public.ORDERS", ["public.orders", "public.Orders"])).code).toBe(
      "AMBIGUOUS_TABLE",
    );
    expect(failure(() => filtered("public.order", ["public.orders"])).message).toMatch(
      /skip.json:1: .*"public.orders"/,
    );
  });

  const openflow = (json: string) =>
    configWith("tables: ['*']\ncolumn_filter: c.json", { "c.json": json }).rules;

  test("in an Openflow filter one entry applies, exclusion wins and the key stays", () => {
    const rules = openflow(`\uFEFF[\r
      { "schema": "public", "table": "a", "included": ["x", "y"], "includedPattern": "z.*", "excluded": ["id", "y"], },\r
      { "schemaPattern": ".*", "tablePattern": ".*", "excluded": ["w"] }, /* the last pattern wins */\r
      { "schema": "public", "tablePattern": "[ab]", "included": [], "excludedPattern": "^x$" },\r
    ]`);
    const kept = (name: string) => columnNames(rules.plan(table(`public.${name}`, "id w x y z1"), context()));
    expect(["a", "b", "c"].map(kept)).toEqual(["id x z1", "id w y z1", "id x y z1"]);
  });

  test.each([
    ['"table": "a", "exclude": ["x"]', /c.json:2: unknown key "exclude". Did you mean "excluded"/],
    ['"table": "a", "tablePattern": "a", "excluded": ["x"]', /c.json:2: both table and tablePattern/],
    ['"excluded": ["x"]', /c.json:2: the entry has no table/],
    ['"table": "a"', /c.json:2: the entry names no column/],
    ['"table": "aa", "excluded": ["x"]', /c.json:2: .*no table public.aa/],
    ['"table": "a", "excluded": ["xx"]', /c.json:2: .*no column "xx". Did you mean "x"/],
  ])("an Openflow entry with %s is refused", (fields, message) => {
    const error = failure(() => {
      const rules = openflow(`[\n{ "schema": "public", ${fields} }]`);
      rules.checkNames([named("public.a")], "public");
      rules.plan(table("public.a", "id x"), context());
    });
    expect(error.message).toMatch(message);
  });
});

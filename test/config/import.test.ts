// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these formats name their variables this way
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { importSettings } from "../../src/config/import/index.ts";
import { columnNames, context, type Files, failure, folderWith, load, table } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

/** Imports the first file, then loads what was printed. */
function imported(files: Files, encoding?: string) {
  const { yaml } = importSettings(join(folderWith(files), Object.keys(files)[0]), { encoding });
  for (const [, name] of yaml.matchAll(/\$\{([A-Z_]+)\}/g)) {
    vi.stubEnv(name, name.endsWith("_URL") ? "postgres://db/shop" : "from-env");
  }
  const config = load(yaml);
  const plan = (id: string, columns = "id") => config.rules.plan(table(id, columns), context());
  const target = (id: string) => `${plan(id).target.schema}.${plan(id).target.name}`;
  const selected = (...ids: string[]) => ids.filter((id) => config.rules.selects(table(id, "id"), "public"));
  return { yaml, config, plan, target, selected };
}

const refusal = (files: Files) => failure(() => imported(files)).message;

describe("flysync.ini", () => {
  const ini = (filters: string, ...properties: string[]) =>
    `[shop]\nsvc-remote-filters= ${filters}\n${properties.map((each) => `property=replicator.filter.${each}\n`).join("")}`;

  test("all six filters carry over, from a file saved on Windows", () => {
    const text = `\uFEFF[defaults]
install-directory=/opt/kfs
replication-password=hunter2
svc-extractor-filters = replicate, dropcolumn
${ini(
  "skipeventbyvalue,skipeventbytype,rename,casetransform",
  "replicate.do=shop, crm.people",
  "replicate.ignore = shop.tmp_*",
  "skipeventbyvalue.definitionsFile=${replicator.home.dir}/support/skip.json",
  "skipeventbytype.definitionsFile=types.json",
  "dropcolumn.definitionsFile=drop.json",
  "rename.definitionsFile=rename.csv",
).replace("filters=", "filter=")}; the end`;
    const { yaml, plan, target, selected } = imported({
      "flysync.ini": text.replaceAll("\n", "\r\n"),
      "support/skip.json":
        '{ "shop.orders": { "condition": { "column": "TIER", "function": "equals", "value": "trial", "operator": "", "conditions": [] } } }',
      "types.json": '{ "shop": { "orders": "DELETE, update" } }',
      "drop.json":
        '[{ "schema": "*", "table": "*", "columns": ["ssn"] }, { "schema": "crm", "table": "*", "columns": ["pin"] },]',
      "rename.csv": "# old, new\r\nshop,*,*,store,-,-\r\n\r\ncrm, people, mail, -, -, email # tidy\r\n",
    });
    expect(selected("shop.orders", "shop.tmp_1", "crm.people", "crm.leads")).toEqual([
      "shop.orders",
      "crm.people",
    ]);
    expect(plan("shop.orders", "id tier")).toMatchObject({
      operations: ["insert"],
      applied: { filter: expect.stringContaining("trial") },
    });
    expect(columnNames(plan("crm.people", "id ssn pin mail"))).toBe("ID EMAIL");
    expect(target("shop.items")).toBe("STORE.ITEMS");
    expect(yaml).toContain("install-directory");
    expect(yaml).not.toContain("hunter2");
  });

  test("a rule for a table does not select it", () => {
    const { selected, yaml } = imported({
      "flysync.ini": ini(
        "replicate,dropcolumn",
        "replicate.filePrefix=lists",
        "dropcolumn.definitionsFile=d.json",
      ),
      "lists.do": "# wanted\r\nshop.a\r\nshop.b?\r\n",
      "d.json":
        '[{ "schema": "hr", "table": "pay", "columns": ["x"] }, { "schema": "*", "table": "a", "columns": ["x"] }]',
    });
    expect(selected("shop.a", "shop.b1", "shop.c", "hr.pay", "hr.a")).toEqual(["shop.a", "shop.b1"]);
    expect(yaml).toContain("hr.pay is left out");
  });

  test("the last skipeventbytype rule that matches wins", () => {
    const { plan } = imported({
      "flysync.ini": ini(
        "replicate,skipeventbytype",
        "replicate.do=a,b",
        "skipeventbytype.definitionsFile=t.json",
      ),
      "t.json": '{ "*": { "t": "INSERT" }, "a": { "u": "INSERT", "*": "DELETE" } }',
    });
    const kept = (id: string) => plan(id).operations.join();
    expect(["a.t", "a.u", "b.t", "b.u"].map(kept)).toEqual([
      "insert,update",
      "insert,update",
      "update,delete",
      "insert,update,delete",
    ]);
  });

  test("renames keep their priorities, whatever their order", () => {
    const { plan, target } = imported({
      "flysync.ini": ini("rename", "rename.definitionsFile=r.csv"),
      "r.csv":
        "s,stay,*,-,kept,-\ns,*,*,moved,-,-\n*,t,*,-,t2,-\ns,*,c,-,-,by_schema\n*,t,c,-,-,by_table\n*,*,c,-,-,by_all",
    });
    expect(["s.stay", "s.t", "s.u", "o.t", "o.u"].map(target)).toEqual([
      "s.kept",
      "moved.t2",
      "moved.u",
      "o.t2",
      "o.u",
    ]);
    expect(["s.t", "o.t", "o.u"].map((id) => columnNames(plan(id, "id c")))).toEqual([
      "id by_schema",
      "id by_table",
      "id by_all",
    ]);
  });

  test("a stated encoding reaches the rule files", () => {
    const woman = Buffer.from([0xc5, 0xae]);
    const drop = Buffer.concat([
      Buffer.from('[{"schema":"s","table":"t","columns":["'),
      woman,
      Buffer.from('"]}]'),
    ]);
    const { plan } = imported(
      { "f.ini": ini("dropcolumn", "dropcolumn.definitionsFile=d.json"), "d.json": drop },
      "gbk",
    );
    expect(columnNames(plan("s.t", "id 女"))).toBe("id");
  });

  test.each([
    [ini("dropstatement,optimize"), /ini:2: the filter dropstatement cannot.*\n.*the filter optimize cannot/],
    [ini("replicate", "replicate.doo=a"), /ini:3: replicator.filter.replicate.doo cannot/],
    [`${ini("")}svc-parallelization-type=disk`, /ini:3: svc-parallelization-type cannot/],
    [ini("casetransform,replicate"), /replicate after casetransform cannot/],
    [ini("replicate", "replicate.do=a", "replicate.do=b"), /ini:4: .* is also set at .*ini:3/],
    [ini("replicate", "replicate.filePrefix=gone"), /ini:3: there is no file .*gone.do/],
    [ini("dropcolumn"), /dropcolumn has no rule file/],
    [`${ini("replicate")}[other]\nsvc-remote-filters=rename`, /\[shop\] and \[other\] each have filters/],
    ["Dear reader,", /ini:1: this line is not a setting/],
  ])("%j is refused by name", (text, message) => {
    expect(refusal({ "flysync.ini": text })).toMatch(message);
  });
});

describe("Openflow's parameters", () => {
  const parameters = {
    "PostgreSQL Connection URL": "jdbc:postgresql://db:5432/shop?sslmode=require&password=hunter2",
    "PostgreSQL Username": "reader",
    "PostgreSQL Password": "hunter2",
    "PostgreSQL JDBC Driver": "postgresql.jar",
    "Publication Name": "flow",
    "Destination Database": "REPLICA",
    "Destination Schema Pattern": "${source.database.name}_${source.schema.name}",
    "Snowflake Authentication Strategy": "KEY_PAIR",
    "Snowflake Account Identifier": "org-acme",
    "Snowflake Username": "loader",
    "Snowflake Warehouse": "wh",
    "Snowflake Private Key": "hunter2",
    "Snowflake Private Key Password": "hunter2",
    "Snowflake Role": null,
    "Included Table Names": 'public.orders, "My.Schema".people',
    "Included Table Regex": "audit\\..*",
    "Re-snapshot Table Exclusions": "audit.big",
    "Column Filter JSON": '[{ "schema": "public", "table": "orders", "excluded": ["id", "card"], },]',
    "Table Key Configuration JSON": '[{ "schema": "hr", "table": "pay", "logicalKey": ["id"] }]',
    "Merge Task Schedule CRON": "* 0 * * * ?",
    "Object Identifier Resolution": "CASE_INSENSITIVE",
    "Ingestion Type": "incremental",
  };
  const listed = Object.entries(parameters).map(([name, value]) => ({ name, value, sensitive: false }));

  test.each([
    ["a mapping", parameters],
    [
      "an exported flow",
      { flowContents: {}, parameterContexts: { Source: { name: "Source", parameters: listed } } },
    ],
  ])("%s carries over, without its secrets", (_, value) => {
    const { yaml, config, plan, selected } = imported({ "flow.json": JSON.stringify(value) });
    expect(yaml).not.toContain("hunter2");
    expect(config.source).toMatchObject({
      url: "postgres://reader:from-env@db:5432/shop",
      publication: "flow",
      sslmode: "require",
    });
    expect(config.destination).toMatchObject({
      url: "snowflake://loader@org-acme/REPLICA",
      warehouse: "wh",
      privateKeyPassphrase: "from-env",
    });
    expect(config.merge.next(120_000, 120_000)).toBe(3_600_000);
    expect(selected("public.orders", "audit.log", "audit.big", "hr.pay")).toEqual([
      "public.orders",
      "audit.log",
    ]);
    expect(config.rules.selects({ schema: "My.Schema", name: "people" }, "public")).toBe(true);
    const orders = plan("public.orders", "id card total");
    expect(columnNames(orders)).toBe("ID TOTAL");
    expect(orders).toMatchObject({ load: false, truncate: "ignore", target: { schema: "SHOP_PUBLIC" } });
    expect(Object.values(orders.target.metadata)).toEqual([
      "_SNOWFLAKE_INSERTED_AT",
      "_SNOWFLAKE_UPDATED_AT",
      "_SNOWFLAKE_DELETED",
    ]);
  });

  const sqlServer = (names: string) => ({
    "flow.yaml": `SQLServer Connection URL: jdbc:sqlserver://db:1433;encrypt=true;password={a;hunter2}\nIncluded Table Names: ${names}`,
  });

  test("SQL Server's names give the database, of which there can be one", () => {
    const { config, target, yaml } = imported(sqlServer("erp.dbo.parts"));
    expect(config.source).toMatchObject({
      url: "sqlserver://from-env:from-env@db:1433/erp",
      sslmode: "verify-full",
    });
    expect(target("dbo.parts")).toBe("erp_dbo.parts");
    expect(yaml).not.toContain("hunter2");
    expect(refusal(sqlServer("erp.dbo.parts, hr.dbo.pay"))).toMatch(
      /yaml:2: "Included Table Names".*one database/,
    );
  });

  test.each([
    ["Oversized Value Strategy", "Prune Row"],
    ["Error Handling Strategy", "Log Errors and Continue"],
    ["Table Storage Format", "ICEBERG"],
    ["Snowflake Authentication Strategy", "SNOWFLAKE_MANAGED"],
    ["Starting Binlog Position", "Earliest"],
    ["PostgreSQL Connection URL", "jdbc:postgresql://db/shop?targetServerType=secondary"],
    ["Colum Filter JSON", "[]"],
  ])("%s: %s is refused by name", (name, value) => {
    expect(refusal({ "flow.json": JSON.stringify({ ...parameters, [name]: value }) })).toContain(
      `"${name}" cannot be carried over`,
    );
  });
});

describe("a DTS object list", () => {
  const list = (crates: object) => ({
    "list.json": JSON.stringify(
      {
        depots: { name: "copy", all: false, dml_op: "i", Table: { crates, lids: { all: true } } },
        logs: { name: "old_logs", all: true, ddl_op: "ct,at" },
      },
      null,
      1,
    ),
  });

  test("filters, names, columns and operations carry over", () => {
    const column = { id: { name: "id" }, depot: { name: "site" } };
    const { plan, target, selected } = imported(
      list({ name: "north", all: false, filter: "depot = '${7}'", dml_op: "i,u,d", column }),
    );
    expect(selected("depots.crates", "depots.other", "logs.any")).toEqual(["depots.crates", "logs.any"]);
    const crates = plan("depots.crates", "id depot secret");
    expect([crates.target.schema, crates.target.name, columnNames(crates)]).toEqual([
      "copy",
      "north",
      "id site",
    ]);
    expect(crates.applied.filter).toContain("'${7}'");
    expect([crates.operations.length, plan("depots.lids").operations]).toEqual([3, ["insert"]]);
    expect([target("logs.any"), plan("logs.any").truncate]).toEqual(["old_logs.any", "ignore"]);
  });

  test.each([
    [{ filtre: "a = 1" }, /json:8: unknown key "filtre". Did you mean "filter"/],
    [{ dml_op: "i,x" }, /json:8: "x" in dml_op cannot/],
    [{ all: false }, /the table lists no column/],
    [{ filter: "a in (select 1)" }, /depots.crates > where/],
  ])("%j is refused by name", (crates, message) => {
    expect(refusal(list(crates))).toMatch(message);
  });
});

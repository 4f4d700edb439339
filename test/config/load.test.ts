// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configs name their variables this way
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { loadConfig, quickConfig } from "../../src/config/load.ts";
import { configJsonSchema } from "../../src/config/schema.ts";
import { columnNames, configWith, context, failure, load, planOf, table } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

test("three keys make a config, and the rest have defaults", () => {
  const config = configWith("tables:\n  orders:\n");
  expect(config).toMatchObject({
    name: "default",
    onLogGap: "stop",
    monitor: undefined,
    retainMilliseconds: undefined,
  });
  expect(config.merge.next(5, 9)).toBe(5);
  expect(config.rules.plan(table("public.orders", "id"), context())).toMatchObject({
    operations: ["insert", "update", "delete"],
    truncate: "apply",
    load: true,
    target: {
      schema: "public",
      name: "orders",
      metadata: {},
      ifExists: "fail",
      droppedColumns: "keep",
      archive: false,
    },
  });
});

test("options are read as written, and paths start at the config file", () => {
  vi.stubEnv("PORT", "9187");
  const config = load(`
name: 007
source: { url: "postgres://db/shop", slot: s, publication: p, sslmode: verify-ca, sslrootcert: ca.pem }
destination: { url: "snowflake://me@acme/db", private_key_file: keys/k.p8, private_key_passphrase: 0x10 }
tables: [orders]
journal: { retain: 1d12h }
on_log_gap: resync
monitor: { port: "\${PORT}", token: 1e3 }`);
  const { directory } = config.source;
  expect(config).toMatchObject({
    name: "007",
    source: { slot: "s", publication: "p", sslmode: "verify-ca", sslrootcert: join(directory, "ca.pem") },
    destination: { privateKeyFile: join(directory, "keys/k.p8"), privateKeyPassphrase: "0x10" },
    retainMilliseconds: 36 * 3_600_000,
    onLogGap: "resync",
    monitor: { port: 9187, host: "127.0.0.1", token: "1e3" },
  });
  expect(configWith("tables: [t]\njournal: { retain: 0 }").retainMilliseconds).toBe(0);
  expect(configWith("tables: [t]\njournal: { retain: forever }").retainMilliseconds).toBe(Infinity);
});

test.each(["\r\n", "\r"])("a byte-order mark and line ends of %j change nothing", (end) => {
  const lines = ["\uFEFFsource: postgres://db", "destination: duckdb:x", "tables: [t]", "name: zoë"];
  expect(load(lines.join(end)).name).toBe("zoë");
});

test("an accent that is saved in two code points lets no column out", () => {
  const name = "région".normalize("NFD");
  const source = table("public.t", "id région");
  expect(columnNames(planOf(`tables: { t: { columns: { exclude_pattern: ${name}.* } } }`, source))).toBe(
    "id",
  );
  const shared = `tables: [t]\ndefaults: { columns: { exclude: [${name}] } }`;
  expect(failure(() => planOf(shared, source)).message).toMatch(/accents are encoded/);
});

test("anchors share options between many tables", () => {
  const others = Array.from({ length: 300 }, (_, n) => `  t${n}: { <<: *private, load: no }`).join("\n");
  const plan = planOf(
    `tables:\n  a: &private { columns: { exclude: ssn } }\n${others}`,
    table("public.t7", "id ssn"),
  );
  expect([columnNames(plan), plan.load]).toEqual(["id", false]);
});

describe("the environment", () => {
  const rest = "\ndestination: duckdb:x\ntables: [t]";

  test("a password may hold any character", () => {
    const password = "p@ss/w:rd#?%41 $& é\n'\"";
    vi.stubEnv("PW", password);
    vi.stubEnv("HOST", "db:5433");
    const url = new URL(load(`source: postgres://app:\${PW}@\${HOST}/shop?x=\${PW}${rest}`).source.url);
    expect(decodeURIComponent(url.password)).toBe(password);
    expect([url.host, url.searchParams.get("x")]).toEqual(["db:5433", password]);
  });

  test("a whole URL is taken as it is", () => {
    vi.stubEnv("URL", "postgres://app:a%40b@db/shop");
    expect(load(`source: \${URL}${rest}`).source.url).toBe("postgres://app:a%40b@db/shop");
  });

  test("a variable adds no YAML, and is not looked for in a comment or after a doubled $", () => {
    vi.stubEnv("NAME", "a\nrequire_filter: ${OTHER}");
    expect(configWith("tables: [t] # ${UNSET}\nname: ${NAME} $${KEPT}").name).toBe(
      "a\nrequire_filter: ${OTHER} ${KEPT}",
    );
  });

  test("an empty variable is an error", () => {
    vi.stubEnv("EMPTY", "");
    expect(failure(() => configWith("tables: [t]\nmask_key: ${EMPTY}")).message).toMatch(
      /yaml:4: .*EMPTY is unset or empty/,
    );
  });
});

test.each([
  ["tabels: {}", /:3: unknown key "tabels". Did you mean "tables"/],
  ["tables:\n  t:\n    were: a = 1", /:5: unknown key "were". Did you mean "where"/],
  ["tables:\n  t:\n    columns:\n      exlude: [a]", /:6: unknown key "exlude". Did you mean "exclude"/],
  ["tables: [t]\nmonitor: { port: 1, tokn: x }", /:4: unknown key "tokn". Did you mean "token"/],
  ["tables: [t]\nmonitor: { port: 70000 }", /:4: "port".*0 to 65535/],
  ["tables:\n  t:\n    mask:\n      a: hsh", /:6: "a".*hash or redact or nullify/],
  ["tables:\n  t:\n    mask: { a: hash }", /:5: the hash mask needs a mask_key/],
  ["tables:\n  t:\n    where:", /:5: "where"/],
  ["tables:\n  t:\n    where: a = = 1", /:5, at character/],
  ["tables:\n  t:\n    where: !a", /:5: this is not valid YAML/],
  ["tables:\n  t: { load: perhaps }", /:4: "load".*true/],
  ["tables:\n  t: { operations: [] }", /:4: "operations".*empty/],
  ["tables:\n  t: { columns: { include: [] } }", /:4: "include".*empty/],
  ["tables:\n  t: { types: { a: decimel(3) } }", /:4: .*Did you mean "decimal"/],
  ['tables:\n  t: { as: "{db}.x" }', /:4: "as" has no variable \{db\}/],
  ["tables:\n  t: { columns: { exclude_pattern: '*_id' } }", /:4: the regular expression is not valid/],
  ["tables:\n  t: { mask: { __proto__: redact } }", /:4: this cannot be a key/],
  ["tables:\n  t: {}\n  t: {}", /:5: .*twice/],
  ["tables:\n  *.t: {}", /:4: .*quotes/],
  ["tables:\n  a.b.c: {}", /:4: "a.b.c" is not a table name/],
  ["tables: {}", /:3: no table is named/],
  ["tables: &loop [*loop]", /nested deeper/],
  ["name: x", /"tables" is missing/],
  ["tables: [t]\nmerge: { every: 15 }", /:4: "15" is not a length of time/],
  ["tables: [t]\nmerge: { every: 1m, schedule: '* * * * *' }", /:4: merge takes either/],
  ["tables: [t]\nmerge: { schedule: '0 0 30 2 *' }", /:4: .*never comes round/],
  ["tables: [t]\nmerge: { schedule: '61 * * * *' }", /:4: .*not valid/],
  ["tables: [t]\nmerge: { schedule: '* * * * *', timezone: Mars/Base }", /:4: .*not a time zone/],
  ["tables: [t]\nskip_rules: gone.json", /gone.json cannot be read/],
])("%j is refused with its place", (yaml, message) => {
  const error = failure(() => configWith(yaml));
  expect(error.message).toMatch(message);
  expect(error.usage).toBe(true);
});

test.each([
  "source: postgres://app:hunter2@db/shop: x",
  "source: oracle://app:hunter2@db/shop",
  "source: postgres://app:hunter2/x@db/shop",
  "source: {url:postgres://app:hunter2@db/shop}",
  'source: "postgres://app:hunter2\\q@db/shop',
  "source: [postgres://app:hunter2@db/shop]",
  "source: postgres://app:${hunter2!}@db/shop",
  "source: postgres://db\npostgres://app:hunter2@db/shop: x",
  "source: postgres://db\nmask_key: *hunter2",
  "source: postgres://db\nmask_key: !hunter2",
  "source: postgres://db\nmask_key: |hunter2",
])("the error for %j keeps the secret", (line) => {
  expect(failure(() => load(`${line}\ndestination: duckdb:x\ntables: [t]`)).message).not.toContain("hunter2");
});

test("aliases that multiply are refused", () => {
  const levels = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
  expect(failure(() => configWith(`a0: &a0 [x]\n${levels.join("\n")}`)).message).toMatch(/aliases/);
});

test("a missing file is a usage error", () => {
  expect(failure(() => loadConfig("no/such.yaml")).usage).toBe(true);
});

test("the command line stands in for a file", () => {
  const options = { from: "postgres://db/shop", to: "duckdb:x", tables: ["orders"] };
  const { rules } = quickConfig({ ...options, where: "region = '${eu}'" });
  expect(rules.plan(table("public.orders", "id region"), context()).applied.filter).toContain("'${eu}'");
  expect(failure(() => quickConfig({ ...options, where: "a; b" })).message).toMatch(/^--where/);
  expect(failure(() => quickConfig({ ...options, to: "copy.db" })).message).toMatch(/^--to/);
});

test("the schema can be exported for editors", () => {
  expect(configJsonSchema()).toMatchObject({
    required: ["source", "destination", "tables"],
    additionalProperties: false,
  });
});

describe("merge", () => {
  const next = (merge: string, last: string, now: string) => {
    const at = (time: string) => Date.parse(`2027-${time}Z`);
    const due = configWith(`tables: [t]\nmerge: ${merge}`).merge.next(at(last), at(now));
    return due <= at(now) ? "due" : new Date(due).toISOString().slice(5, 19);
  };
  const hourly = '{ schedule: "* 0 * * * ?" }';

  test.each([
    ["every counts from the last", "{ every: 15m }", "01-04T10:07:00", "01-04T10:08:00", "01-04T10:22:00"],
    ["a window is open for its whole minute", hourly, "01-04T10:00:59.1", "01-04T10:00:59.5", "due"],
    ["a window that was missed stays shut", hourly, "01-04T09:30:00", "01-04T10:01:00", "01-04T11:00:00"],
    [
      "a missed instant is made up for",
      '{ schedule: "0 0 * * * ?" }',
      "01-04T09:30:00",
      "01-04T10:01:00",
      "due",
    ],
    [
      "cron runs once a tick",
      '{ schedule: "0 * * * *" }',
      "01-04T10:00:00",
      "01-04T10:00:05",
      "01-04T11:00:00",
    ],
    [
      "day 1 is Sunday in Quartz",
      '{ schedule: "* 0 0 ? * 1" }',
      "01-05T10:00:00",
      "01-05T10:00:00",
      "01-10T00:00:00",
    ],
    [
      "a tick with nothing to merge is not saved up",
      '{ schedule: "0 3 * * *" }',
      "01-01T03:00:00",
      "01-04T10:00:00",
      "01-05T03:00:00",
    ],
    [
      "day 1 is Monday in cron",
      '{ schedule: "0 0 * * 1" }',
      "01-05T10:00:00",
      "01-05T10:00:00",
      "01-11T00:00:00",
    ],
    ["hours run past midnight", '{ schedule: "* * 22-2 * * ?" }', "01-05T00:00:00", "01-05T01:30:00", "due"],
    [
      "a zone has summer time",
      '{ schedule: "0 3 * * *", timezone: Europe/Paris }',
      "07-01T00:00:00",
      "07-01T00:00:00",
      "07-01T01:00:00",
    ],
  ])("%s", (_, merge, last, now, expected) => {
    expect(next(merge, last, now)).toBe(expected);
  });
});

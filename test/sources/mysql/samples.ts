import fc from "fast-check";
import type { MysqlFlavor } from "../../../tools/servers/index.ts";

export const SEED = Number.parseInt(process.env.ROWSIFT_TEST_SEED ?? "1", 10);
export const LENIENT = "set sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'";

export interface TypeSample {
  type: string;
  /** SQL for a value. */
  values: fc.Arbitrary<string>;
  /** SQL by which the server spells `v` in canonical form. Just `v` if absent. */
  oracle?: string;
  only?: MysqlFlavor;
}

const hex = (bytes: Uint8Array | string) => `x'${Buffer.from(bytes).toString("hex")}'`;
const utf8 = (text: string) => `convert(${hex(text)} using utf8mb4)`;
const between = (min: number, max: number, digits = 2) =>
  fc.integer({ min, max }).map((value) => String(value).padStart(digits, "0"));
const joined = (...parts: (fc.Arbitrary<string> | string)[]) =>
  fc
    .tuple(...parts.map((part) => (typeof part === "string" ? fc.constant(part) : part)))
    .map((all) => all.join(""));
const also = (values: fc.Arbitrary<string>, ...edges: string[]) =>
  fc.oneof({ weight: 4, arbitrary: values }, fc.constantFrom(...edges));

const digits = (maxLength: number) =>
  fc.string({ unit: fc.constantFrom(..."00012345678999"), maxLength, size: "max" });
const bytes = (maxLength: number) => fc.uint8Array({ maxLength, size: "max" }).map(hex);
const text = (maxLength: number) =>
  fc.string({
    unit: fc.oneof(
      fc.constantFrom(..."a '\"\\\0\n\t\x7f/é€中😀"),
      fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
    ),
    maxLength,
    size: "max",
  });
const date = joined(between(0, 9999, 4), "-", between(0, 12), "-", between(0, 31));
const clock = (hours: number) =>
  joined(between(0, hours), ":", between(0, 59), ":", between(0, 59), ".0", digits(5));
const double = fc.oneof(
  fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential()),
  joined(
    fc.constantFrom("", "-"),
    between(1, 9, 1),
    ".",
    digits(17),
    "e",
    fc.integer({ min: -20, max: 22 }).map(String),
  ),
);

const HEX = "concat('\\\\x', lower(hex(v)))";
const TRIMMED =
  "regexp_replace(concat(v), '[.]0*$|(?<=[1-9])0*$(?<=[.].{1}|[.].{2}|[.].{3}|[.].{4}|[.].{5}|[.].{6})', '')";
const PRECISIONS = [0, 1, 2, 3, 4, 5, 6];

const integers = Object.entries({
  tinyint: 8n,
  smallint: 16n,
  mediumint: 24n,
  int: 32n,
  bigint: 64n,
}).flatMap(([name, bits]) =>
  [0n, -(2n ** (bits - 1n))].map((min) => {
    const max = min + 2n ** bits - 1n;
    const values = also(
      fc.bigInt({ min, max }).map(String),
      `${min}`,
      `${max}`,
      "0",
      `${max >> 11n}`,
      `${min >> 10n}`,
    );
    return { type: min === 0n ? `${name} unsigned` : name, values };
  }),
);

const decimals = [
  [1, 0],
  [5, 5],
  [9, 0],
  [10, 2],
  [18, 9],
  [28, 10],
  [65, 30],
  [65, 0],
].map(([precision, scale]) => ({
  type: `decimal(${precision},${scale})`,
  values: joined(fc.constantFrom("", "-"), "0", digits(precision - scale), ".", digits(scale)),
}));

const json = fc.letrec<{ value: string }>((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(
      "null",
      "true",
      "1.50",
      "-0.001",
      "1e0",
      "date '2024-02-29'",
      "time '-100:00:01.5'",
      "timestamp '0042-03-04 05:06:07.08'",
      "repeat('z', 70000)",
    ),
    fc.bigInt({ min: -(2n ** 63n), max: 2n ** 64n - 1n }).map(String),
    fc.integer().map((value) => String(value >> (value & 31))),
    double,
    text(12).map(utf8),
    bytes(130),
    fc.array(tie("value"), { maxLength: 4 }).map((items) => `json_array(${items})`),
    fc
      .array(fc.tuple(also(text(4).map(utf8), "'__proto__'"), tie("value")), { maxLength: 4 })
      .map((pairs) => `json_object(${pairs})`),
  ),
})).value;

const group = fc.constantFrom("0", "0", "0", "ffff", "1", "db8", "a0b1");
const labels = (count: number) => Array.from({ length: count }, (_, n) => `'é${n}'`);

const SAMPLES: TypeSample[] = [
  ...integers,
  ...decimals,
  { type: "int(8) zerofill", values: between(0, 99_999), oracle: "v + 0" },
  { type: "decimal(6,2) zerofill", values: joined(between(0, 3), ".", digits(2)), oracle: "v + 0" },
  { type: "year", values: also(between(1901, 2155), "0"), oracle: "v + 0" },
  {
    type: "float",
    values: also(
      fc.float({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential()),
      "16777215",
      "0.1",
      "-0e0",
    ),
  },
  { type: "float(7,2)", values: joined(between(0, 99_999), ".", digits(3)) },
  { type: "double", values: also(double, "-0e0") },
  { type: "double(12,4)", values: joined(between(0, 99_999), ".", digits(5)) },
  ...[1, 8, 13, 33, 64].map((size) => ({
    type: `bit(${size})`,
    values: fc.bigInt({ min: 0n, max: 2n ** BigInt(size) - 1n }).map(String),
    oracle: "cast(v as unsigned)",
  })),
  { type: "date", values: also(joined("'", date, "'"), "'0000-00-00'", "'2011-00-00'", "'0042-03-04'") },
  ...PRECISIONS.flatMap((precision) => [
    {
      type: `time(${precision})`,
      values: also(
        joined("'", fc.constantFrom("", "-"), clock(837), "'"),
        "'-00:01:00'",
        "'-00:00:00.5'",
        "'-00:00:01.000001'",
        "'838:59:59'",
        "'-838:59:59'",
      ),
      oracle: TRIMMED,
    },
    {
      type: `datetime(${precision})`,
      values: also(joined("'", date, " ", clock(23), "'"), "'0000-00-00'", "'9999-12-31 23:59:59'"),
      oracle: TRIMMED,
    },
    {
      type: `timestamp(${precision}) null`,
      values: also(
        joined("from_unixtime(", between(1, 2 ** 31 - 2), ".", digits(6), ")"),
        "0",
        "'2000-02-29 23:59:59'",
      ),
      oracle: `concat(${TRIMMED}, '+00')`,
    },
  ]),
  ...[
    "char(5)",
    "char(255)",
    "varchar(20)",
    "varchar(300)",
    "tinytext",
    "text",
    "mediumtext",
    "longtext",
  ].map((type) => ({ type, values: text(40).map(utf8) })),
  ...["utf8mb3", "ucs2", "utf16", "utf16le", "utf32", "latin1", "gbk"].map((charset) => ({
    type: `char(20) charset ${charset}`,
    values: text(20).map(utf8),
  })),
  ...["binary(4)", "binary(255)", "varbinary(10)", "varbinary(300)", "tinyblob", "blob", "longblob"].map(
    (type) => ({ type, values: also(bytes(300), "x'0100'", "x'2020'"), oracle: HEX }),
  ),
  { type: "enum('thé','café','2') charset latin1", values: between(0, 3) },
  { type: `enum(${labels(300)})`, values: between(0, 300) },
  { type: `set(${labels(3)}) charset gbk`, values: between(0, 7) },
  { type: `set(${labels(64)})`, values: fc.bigInt({ min: 0n, max: 2n ** 63n - 1n }).map(String) },
  {
    type: "geometry",
    values: joined(
      "st_geomfromtext('linestring(0 0, ",
      between(0, 80),
      " 1.5)', ",
      fc.constantFrom("0", "4326"),
      ")",
    ),
    oracle: HEX,
  },
  {
    type: "json",
    values: fc.oneof(
      json.map((value) => `json_extract(json_array(${value}), '$[0]')`),
      double.map((value) => `json_array(${value})`),
    ),
    only: "mysql",
  },
  { type: "json", values: text(9).map((value) => `json_array(${utf8(value)}, 1.50)`), only: "mariadb" },
  {
    type: "uuid",
    values: also(
      fc.uuid().map((value) => `'${value}'`),
      "'12345678-0000-1000-8000-000000000000'",
    ),
    only: "mariadb",
  },
  {
    type: "inet4",
    values: also(
      fc.ipV4().map((value) => `'${value}'`),
      "'10.0.0.0'",
    ),
    only: "mariadb",
  },
  {
    type: "inet6",
    values: also(
      fc.array(group, { minLength: 8, maxLength: 8 }).map((groups) => `'${groups.join(":")}'`),
      "'::'",
      "'::1'",
      "'::ffff:1.2.3.4'",
      "'::1.2.3.4'",
      "'::ffff:1'",
      "'::ffff:0:0'",
    ),
    only: "mariadb",
  },
  ...["varchar(2000)", "varchar(63)", "text"].map((type) => ({
    type: `${type} compressed`,
    values: joined("repeat(", text(5).map(utf8), ", ", between(0, 300), ")"),
    only: "mariadb" as const,
  })),
  { type: "varchar(9) collate utf8mb4_uca1400_ai_ci", values: text(9).map(utf8), only: "mariadb" },
];

export function samplesFor(flavor: MysqlFlavor): TypeSample[] {
  return SAMPLES.filter(({ only = flavor }) => only === flavor);
}

/** Table `t`, with an id and a column for each sample. It is too wide for InnoDB. */
export function wideTable(samples: TypeSample[]): string {
  return `${LENIENT}; create table t (id int primary key, ${samples.map(({ type }, n) => `c${n} ${type}`)}) engine MyISAM`;
}

/** Rows for that table's VALUES. */
export function randomRows(samples: TypeSample[], firstId: number, count: number): string[] {
  const columns = samples.map(({ values }, n) =>
    fc.sample(fc.option(values, { nil: "null", freq: 20 }), {
      seed: (SEED + firstId) * 1000 + n,
      numRuns: count,
    }),
  );
  return Array.from(
    { length: count },
    (_, row) => `(${firstId + row}, ${columns.map((column) => column[row])})`,
  );
}

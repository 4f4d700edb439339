import { MysqlError } from "../../drivers/mysql/errors.ts";
import { quoteName, quoteTable, quoteText } from "../../drivers/mysql/quote.ts";
import { type Batch, cellAt } from "../../model/batch.ts";
import { RowsiftError } from "../../model/errors.ts";
import type { Column, SqlFilter, Table } from "../../model/table.ts";
import { readColumns } from "./catalogue.ts";
import { parseSourceType } from "./column-types.ts";
import { castTo, plainText } from "./literals.ts";
import type { Server } from "./server.ts";
import { keyword, type Token, tokenize } from "./tokens.ts";

const BYTES_PER_STATEMENT = 1 << 18;
const ROW_NUMBER = quoteName("rowsift row");

/** Built-in functions whose answer depends on their arguments alone. The server has no list of them. */
const STEADY_FUNCTIONS = new Set(
  `abs acos asin atan atan2 bit_count ceil ceiling conv cos cot crc32 degrees exp floor ln log log10 log2 mod pi pow
  power radians round sign sin sqrt tan truncate if ifnull isnull interval cast convert binary
  ascii bin bit_length char char_length character_length concat concat_ws elt field find_in_set from_base64 hex insert
  instr lcase left length locate lower lpad ltrim md5 mid oct octet_length ord position quote regexp_instr regexp_like
  regexp_replace regexp_substr repeat replace reverse right rpad rtrim sha sha1 sha2 soundex space strcmp substr
  substring substring_index to_base64 trim ucase unhex upper bin_to_uuid uuid_to_bin is_uuid
  inet_aton inet_ntoa inet6_aton inet6_ntoa is_ipv4 is_ipv6
  adddate addtime date date_add date_format date_sub datediff day dayofmonth dayofweek dayofyear extract from_days
  from_unixtime hour last_day makedate maketime microsecond minute month quarter sec_to_time second str_to_date subdate
  subtime time time_format time_to_sec timediff timestamp timestampadd timestampdiff to_days to_seconds unix_timestamp
  weekday weekofyear year yearweek
  json_array json_contains json_contains_path json_depth json_exists json_extract json_keys json_length json_object
  json_overlaps json_query json_quote json_search json_type json_unquote json_valid json_value
  point st_astext st_contains st_distance st_distance_sphere st_geomfromtext st_intersects st_srid st_within st_x st_y
  mbrcontains mbrintersects mbrwithin`.split(/\s+/),
);
/** What may stand between a column and the value that it is compared with. */
const CONNECTING = "= < > ! ( ) - + NOT IN BETWEEN".split(" ");
const ARITHMETIC = "+ - * / % & | ^ ~ DIV MOD".split(" ");

export async function checkFilter(server: Server, table: Table, filter: SqlFilter): Promise<void> {
  const refuse = (code: string, fact: string, remedy: string) =>
    new RowsiftError({
      code,
      scope: { table: table.id },
      cause: `The filter on ${table.id} ${fact}`,
      remedy,
      usage: true,
    });

  const unsteady = filter.functions.find(
    ({ schema, name }) => schema || !STEADY_FUNCTIONS.has(name.toLowerCase()),
  );
  const clock = /\bunix_timestamp\s*\(\s*\)/i.test(filter.sql) ? "unix_timestamp" : undefined;
  if (unsteady || clock) {
    throw refuse(
      "FILTER_NOT_IMMUTABLE",
      `calls ${unsteady?.name ?? clock}(), which is not known to give the same answer for a row every time.`,
      "Use constants and built-in functions of the row's own columns.",
    );
  }
  const connection = await server.control();
  const { required } = await readColumns(connection, table);
  const tokens = tokenize(filter.sql);
  for (const { name, sourceType } of filter.columns.map((column) => table.columns[column])) {
    const uses = tokens.flatMap((token, at) => (token.kind !== "string" && token.text === name ? [at] : []));
    const remedy = uses.map((at) => quirkAt(tokens, at, sourceType, required.includes(name))).find(Boolean);
    if (remedy)
      throw refuse("FILTER_UNSUPPORTED", `uses ${name} in a way that only a table can answer.`, remedy);
  }
  try {
    await connection.rows(`SELECT 1 FROM ${quoteTable(table)} WHERE (${filter.sql}) LIMIT 0`);
  } catch (error) {
    if (!(error instanceof MysqlError) || error.retry) throw error;
    throw refuse(
      "FILTER_INVALID",
      `is refused by the source (${error.driverCode} ${error.errno}).`,
      `Try it as SELECT 1 FROM ${quoteTable(table)} WHERE ${filter.sql}; to see why.`,
    );
  }
}

/** Some comparisons mean one thing for a table's column and another for its value. Returns what to write. */
function quirkAt(tokens: Token[], at: number, sourceType: string, required: boolean): string | undefined {
  const { name, scale } = parseSourceType(sourceType);
  const near = (distance: number) => keyword(tokens[at + distance]);
  const operands = [-1, 1].map((step) => {
    let distance = step;
    while (CONNECTING.includes(near(distance))) distance += step;
    return near(distance);
  });
  if (name === "enum" || name === "set") {
    const numeric = operands.some((word) => /^(\d|TRUE$|FALSE$)/.test(word));
    if (numeric || ARITHMETIC.includes(near(-1)) || ARITHMETIC.includes(near(1))) {
      return "Compare it with its labels, and not with their numbers.";
    }
  }
  if ((name === "float" || name === "double") && scale > 0 && ["IN", "BETWEEN", "NOT"].includes(near(1))) {
    return "Compare it with =, < or >, which round it to its decimals as IN and BETWEEN do not.";
  }
  if (name === "year" && !ARITHMETIC.includes(near(1)) && operands.some((word) => /^[1-9]\d?$/.test(word))) {
    return "Write years with four digits.";
  }
  if ((name === "date" || name === "datetime") && required && near(1) === "IS" && near(2) === "NULL") {
    return "It is never NULL, and MySQL reads this as a test for the zero date. Write = '0000-00-00'.";
  }
}

/** Has the server judge values, as a derived table whose columns have the real ones' types and collations. */
export async function evaluate(
  server: Server,
  table: Table,
  filter: SqlFilter,
  values: Batch,
): Promise<Uint8Array> {
  const columns = filter.columns.map((column) => table.columns[column]);
  const verdicts = new Uint8Array(values.rows);
  for (let first = 0; first < values.rows; ) {
    const rows: (string | null)[][] = [];
    const longest = columns.map(() => 1);
    for (let size = 0; first + rows.length < values.rows && size < BYTES_PER_STATEMENT; size += 8) {
      const cells = columns.map((column, at) => {
        const cell = cellAt(values, first + rows.length, at) ?? null;
        const value = cell && plainText(column, cell);
        size += (value?.length ?? 0) + 4;
        longest[at] = Math.max(longest[at], value?.length ?? 0);
        return value;
      });
      rows.push(cells);
    }
    const candidates = typedRows(columns, longest, quoteText(JSON.stringify(rows)));
    // The LIMIT makes the server store the rows. It compares a TIME column as a time, but a cast as text.
    const kept = await server
      .rows(
        `SELECT ${ROW_NUMBER} FROM (${candidates} LIMIT ${rows.length}) candidates WHERE (${filter.sql}) IS TRUE`,
      )
      .catch((error) => {
        throw scoped(error, table);
      });
    for (const [number] of kept) verdicts[first + Number(number) - 1] = 1;
    first += rows.length;
  }
  return verdicts;
}

/** A SELECT of the rows in a JSON array of arrays of text, numbered from 1. */
function typedRows(columns: Column[], longest: number[], json: string): string {
  const declarations = [`${ROW_NUMBER} FOR ORDINALITY`];
  const outputs = columns.map((column, at) => {
    const { charset = "utf8mb4", collation, size, scale } = parseSourceType(column.sourceType);
    const text = `${longest[at] < 256 ? `VARCHAR(${longest[at]})` : "LONGTEXT"} CHARACTER SET ${charset}`;
    declarations.push(
      `c${at} ${text}${collation ? ` COLLATE ${collation}` : ""} PATH '$[${at}]' ERROR ON ERROR`,
    );
    // Text is declared and not cast, since a COLLATE on a value would outrank the filter's own.
    if (collation) return `c${at}`;
    // Without a bound on its length, MariaDB sizes the UNHEX of a LONGTEXT as zero.
    const value = `LEFT(c${at}, ${longest[at]})`;
    // A FLOAT(7,2) compares to two decimals.
    const rounded = column.type.kind === "float" && size > 0 && size <= 65;
    return rounded ? `CAST(${value} AS DECIMAL(${size}, ${scale}))` : castTo(column, value);
  });
  const named = outputs.map((output, at) => `${output} AS ${quoteName(columns[at].name)}`);
  return `SELECT ${[ROW_NUMBER, ...named]} FROM JSON_TABLE(${json}, '$[*]' COLUMNS (${declarations})) sent`;
}

/** A statement about one table that the server refused stops only that table. */
export function scoped(error: unknown, table: Table): unknown {
  if (!(error instanceof MysqlError) || error.code !== "SOURCE_QUERY_FAILED") return error;
  return new RowsiftError({
    code: error.code,
    scope: { table: table.id },
    cause: `The source could not read or filter ${table.id} (${error.driverCode} ${error.errno}).`,
    remedy: `Check that its filter can be evaluated for every row. ${error.remedy}`,
  });
}

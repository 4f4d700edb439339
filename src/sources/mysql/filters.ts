import { MysqlError } from "../../drivers/mysql/errors.ts";
import { quoteName, quoteTable } from "../../drivers/mysql/quote.ts";
import { type Batch, cellAt } from "../../model/batch.ts";
import { RowsiftError } from "../../model/errors.ts";
import type { Column, SqlFilter, Table } from "../../model/table.ts";
import { readColumns } from "./catalogue.ts";
import { parseSourceType } from "./column-types.ts";
import { literalsOf } from "./literals.ts";
import type { Server } from "./server.ts";
import { keyword, type Token, tokenize } from "./tokens.ts";

const ROWS_PER_STATEMENT = 500;
const BYTES_PER_STATEMENT = 1 << 20;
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
      "FILTER_UNSTABLE",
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
      "FILTER_REJECTED",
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
  const literals = columns.map((column) => literalsOf(column, "filter"));
  const heading = headingOf(columns);
  const verdicts = new Uint8Array(values.rows);
  for (let row = 0; row < values.rows; ) {
    const selects = [heading];
    for (let size = 0; row < values.rows && selects.length < ROWS_PER_STATEMENT && size < BYTES_PER_STATEMENT; row++) {
      selects.push(`SELECT ${[row, ...literals.map((literal, column) => literal(cellAt(values, row, column)))]}`);
      size += selects[selects.length - 1].length;
    }
    const kept = await server
      .rows(
        `SELECT ${ROW_NUMBER} FROM (${selects.join(" UNION ALL ")}) candidates WHERE (${filter.sql}) IS TRUE`,
      )
      .catch((error) => {
        throw scoped(error, table);
      });
    for (const [number] of kept) verdicts[Number(number)] = 1;
  }
  return verdicts;
}

/**
 * A SELECT of no rows that names the columns, and gives text its collation. A COLLATE on each value
 * would outrank the filter's own, as a real column's does not.
 */
function headingOf(columns: Column[]): string {
  const declarations = [`${ROW_NUMBER} INT PATH '$'`];
  const outputs = columns.map((column) => {
    const name = quoteName(column.name);
    const { charset, collation } = parseSourceType(column.sourceType);
    if (!collation) return `${literalsOf(column, "filter")(null)} AS ${name}`;
    declarations.push(`${name} VARCHAR(1) CHARACTER SET ${charset} COLLATE ${collation} PATH '$'`);
    return name;
  });
  return `SELECT ${[ROW_NUMBER, ...outputs]} FROM JSON_TABLE('[]', '$[*]' COLUMNS (${declarations})) heading`;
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

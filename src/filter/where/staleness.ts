import type { Column, Table } from "../../model/table.ts";
import { keys } from "./cursor.ts";
import { type Expr, type Family, FilterFault, nodesOf, operandsOf, ungroup } from "./tree.ts";

const STANDARD_WORDS = "current_date current_time current_timestamp current_user";

/** Written without parentheses, so that they look like columns. */
const STALE_WORDS: Record<Family, ReadonlySet<string>> = {
  postgres: keys(`${STANDARD_WORDS} localtime localtimestamp current_role current_catalog current_schema
    session_user system_user user`),
  mysql: keys(`${STANDARD_WORDS} localtime localtimestamp utc_date utc_time utc_timestamp`),
  sqlserver: keys(`${STANDARD_WORDS} session_user system_user user`),
};

/** The common ones, refused before any connection is made. The source refuses the rest. */
const STALE_FUNCTIONS: Record<Family, ReadonlySet<string>> = {
  postgres: keys(`now clock_timestamp statement_timestamp transaction_timestamp timeofday random
    gen_random_uuid nextval currval setval lastval current_setting set_config current_database pg_sleep`),
  mysql: keys(`now sysdate curdate curtime rand random_bytes uuid uuid_short user session_user system_user
    current_role database schema version connection_id last_insert_id row_count found_rows sleep benchmark
    get_lock release_lock release_all_locks is_free_lock is_used_lock load_file`),
  sqlserver: keys(`getdate getutcdate sysdatetime sysutcdatetime sysdatetimeoffset rand newid
    newsequentialid crypt_gen_random user_name user_id suser_name suser_sname suser_id original_login
    host_name app_name db_name session_context context_info is_member is_rolemember scope_identity`),
};

/** These read the clock when they are given no more than so many arguments. */
const CLOCK_BY_DEFAULT = new Map([
  ["age", 1],
  ["unix_timestamp", 0],
]);

function staleFault(at: number, what: string, remedy = "Write a fixed value instead."): FilterFault {
  const fact = `${what} can change while the row does not, so the copy would go stale.`;
  return new FilterFault("FILTER_NOT_IMMUTABLE", at, fact, remedy);
}

export function refuseStaleWord({ text, at }: Expr, family: Family): void {
  if (!STALE_WORDS[family].has(text.toLowerCase())) return;
  throw staleFault(at, text, "Write a fixed value instead. If it is a column, quote its name.");
}

export function refuseStaleCall(call: Expr, family: Family): void {
  const { text: name, schema } = call;
  if (schema !== undefined && schema !== "pg_catalog") return;
  const readsClock = operandsOf(call).length <= (CLOCK_BY_DEFAULT.get(name) ?? -1);
  if (readsClock || STALE_FUNCTIONS[family].has(name) || STALE_WORDS[family].has(name)) {
    throw staleFault(call.at, `${name}()`);
  }
}

const RELATIVE_TIME = /(?<![a-z])(now|today|tomorrow|yesterday)(?![a-z])/i;
const DAY_OR_MONTH_FIRST = /^\s*\d\d?([-/.])\d\d?\1\d{2,4}(?![\d.])/;
const TIME_NAME = /date|time|^ts(tz)?(multi)?range|^age$/;
const JSON_OPERATORS = keys("-> ->> #> #>> ? ?| ?&");

/**
 * Refuses 'today' and '01/02/2024' where they may be read as times. Types are not inferred: it is
 * enough that the same test involves a time, unless the literal plainly is text.
 */
export function refuseUnsteadyTimes(expr: Expr, table: Table): void {
  if (["and", "or", "not", "group", "is"].includes(expr.kind)) {
    for (const operand of operandsOf(expr)) refuseUnsteadyTimes(operand, table);
    return;
  }
  const nodes = nodesOf(expr);
  if (!nodes.some((inner) => involvesTime(inner, table))) return;
  for (const parent of nodes) {
    if (takesText(parent, table)) continue;
    for (const { kind, text, at } of operandsOf(parent)) {
      if (kind !== "text") continue;
      const relative = RELATIVE_TIME.exec(text);
      if (relative) throw staleFault(at, `The time '${relative[0]}'`);
      if (DAY_OR_MONTH_FIRST.test(text)) {
        const fact = "This date could start with its day or its month.";
        throw new FilterFault("FILTER_DATE_AMBIGUOUS", at, fact, "Write it as YYYY-MM-DD.");
      }
    }
  }
}

function involvesTime({ kind, text, column }: Expr, table: Table): boolean {
  if (column !== undefined) return holdsTimes(table.columns[column]);
  return (kind === "cast" || kind === "call") && TIME_NAME.test(text);
}

function holdsTimes({ type, sourceType }: Column): boolean {
  const { kind } = type.kind === "array" ? type.element : type;
  return TIME_NAME.test(kind) || (kind === "other" && TIME_NAME.test(sourceType));
}

function takesText(parent: Expr, table: Table): boolean {
  if (parent.kind === "like") return true;
  if (parent.kind === "operator") return JSON_OPERATORS.has(parent.text);
  if (parent.kind === "call") return /^(to_date|to_timestamp|str_to_date)$/.test(parent.text);
  if (!["compare", "in", "distinct"].includes(parent.kind)) return false;
  return operandsOf(parent).some((operand) => {
    const { column } = ungroup(operand);
    return column !== undefined && table.columns[column].type.kind === "text";
  });
}

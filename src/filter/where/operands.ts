import { type Cursor, keys } from "./cursor.ts";
import type { Parser } from "./parser.ts";
import { refuseStaleCall, refuseStaleWord } from "./staleness.ts";
import { type Expr, type Family, node, type Part } from "./tree.ts";

const RESERVED = keys("AND OR IN IS LIKE BETWEEN WHEN THEN ELSE FROM AS WHERE");
const TYPE_WORDS = keys("PRECISION VARYING UNSIGNED SIGNED INTEGER INT ARRAY");
const INTERVAL_FIELDS = keys("YEAR MONTH DAY HOUR MINUTE SECOND TO");
const BEFORE_ARGUMENT = keys("BOTH LEADING TRAILING FROM VARIADIC");
const BETWEEN_ARGUMENTS = keys(", FROM FOR IN PLACING SIMILAR ESCAPE PASSING DEFAULT");
const AFTER_ARGUMENT = keys("NULL TRUE FALSE UNKNOWN ERROR EMPTY ON");

/** Functions whose first argument is a keyword, such as `day`, and not a column. */
const TAKES_KEYWORD: Record<Family, ReadonlySet<string>> = {
  postgres: keys("extract"),
  mysql: keys("extract timestampadd timestampdiff get_format"),
  sqlserver: keys("dateadd datediff datediff_big datename datepart datetrunc date_bucket"),
};

/** Reads a literal, column, call, CASE or anything in brackets. */
export function readOperand(parser: Parser): Expr {
  const { kind, key, text, national, at } = parser.peek();
  const parts: Part[] = [];
  if (kind === "text" || kind === "number" || kind === "bits") {
    parser.next();
    return kind === "bits" ? node("other", "", at, [text]) : { ...node(kind, text, at), national };
  }
  if (parser.take(parts, "NULL")) return node("null", "", at, parts);
  if (parser.take(parts, "TRUE") || parser.take(parts, "FALSE"))
    return node("boolean", key.toLowerCase(), at, parts);
  if (parser.take(parts, "(")) {
    parser.list(parts, ")");
    return node(parts.length === 3 ? "group" : "other", "", at, parts);
  }
  if (parser.take(parts, "ARRAY", "[") || parser.take(parts, "[")) {
    if (!parser.take(parts, "]")) parser.list(parts, "]");
    return node("other", "array", at, parts);
  }
  if (parser.take(parts, "CASE")) return readCase(parser, parts, at);
  if (parser.family === "mysql" && !parser.sees("INTERVAL", "(") && parser.take(parts, "INTERVAL")) {
    return node("other", "", at, [...parts, parser.expression(), parser.name()]);
  }
  if (!parser.seesName() || RESERVED.has(key)) throw parser.expected("a column or a value");
  return readTypedLiteral(parser) ?? readColumnOrCall(parser);
}

/** Reads a type into `parts`, and returns its name without its size. */
export function readType(cursor: Cursor, parts: Part[]): string {
  let name = cursor.path(parts).at(-1)?.text.toLowerCase() ?? "";
  for (;;) {
    if (cursor.take(parts, "WITH", "TIME", "ZONE")) name += "tz";
    else if (cursor.take(parts, "[", "]")) name += "[]";
    else if (cursor.take(parts, "CHARACTER", "SET") || cursor.take(parts, "CHARSET"))
      parts.push(cursor.name());
    else if (!takeTypeDetail(cursor, parts, name)) return name;
  }
}

function takeTypeDetail(cursor: Cursor, parts: Part[], name: string): boolean {
  return (
    cursor.take(parts, "WITHOUT", "TIME", "ZONE") ||
    cursor.takeOneOf(parts, TYPE_WORDS) ||
    (name === "interval" && cursor.takeOneOf(parts, INTERVAL_FIELDS)) ||
    takeSize(cursor, parts)
  );
}

/** `(10)`, `(10, 2)` or `(max)`. */
function takeSize(cursor: Cursor, parts: Part[]): boolean {
  const isSize = (ahead: number) => cursor.peek(ahead).kind === "number" || cursor.peek(ahead).key === "MAX";
  const length = cursor.peek(2).key === "," && isSize(3) ? 5 : 3;
  if (!cursor.sees("(") || !isSize(1) || cursor.peek(length - 1).key !== ")") return false;
  parts.push(Array.from({ length }, () => cursor.next().text).join(""));
  return true;
}

/** `DATE '2024-02-29'` and the like. */
function readTypedLiteral(parser: Parser): Expr | undefined {
  const start = parser.index;
  const { at } = parser.peek();
  const parts: Part[] = [];
  const type = readType(parser, parts);
  if (parser.peek().kind !== "text") {
    parser.index = start;
    return undefined;
  }
  const literal = parser.next();
  // PostgreSQL's N'…' is short for this.
  if (type === "n") parts[0] = "NCHAR";
  parts.push(node("text", literal.text, literal.at));
  while (type === "interval" && parser.takeOneOf(parts, INTERVAL_FIELDS));
  return node("cast", type, at, parts);
}

function readCase(parser: Parser, parts: Part[], at: number): Expr {
  if (!parser.sees("WHEN")) parts.push(parser.expression());
  do {
    parser.expect(parts, "WHEN");
    parts.push(parser.expression());
    parser.expect(parts, "THEN");
    parts.push(parser.expression());
  } while (parser.sees("WHEN"));
  if (parser.take(parts, "ELSE")) parts.push(parser.expression());
  parser.expect(parts, "END");
  return node("other", "case", at, parts);
}

function readColumnOrCall(parser: Parser): Expr {
  const { at } = parser.peek();
  const parts: Part[] = [];
  const names = parser.path(parts);
  const last = names[names.length - 1];
  if (!parser.take(parts, "(")) {
    if (names.length === 1 && !last.quoted) refuseStaleWord(last, parser.family);
    return node("column", last.text, at, names);
  }

  const name = parser.family === "postgres" ? last.text : last.text.toLowerCase();
  const type = parser.sees(")") ? undefined : readArguments(parser, parts, name);
  parser.expect(parts, ")");
  if (type !== undefined && /^(try_)?(cast|convert)$/.test(name)) return node("cast", type, at, parts);
  const call = { ...node("call", name, at, parts), schema: names.at(-2)?.text };
  refuseStaleCall(call, parser.family);
  return call;
}

/** Returns the type that the arguments name, if they do. */
function readArguments(parser: Parser, parts: Part[], name: string): string | undefined {
  const { family } = parser;
  let type: string | undefined;
  for (let first = true; first || parser.takeOneOf(parts, BETWEEN_ARGUMENTS); first = false) {
    const isType = family === "sqlserver" ? first : family === "mysql" && !first;
    const isKeyword = first ? TAKES_KEYWORD[family].has(name) : name === "normalize";
    if (isType && /^(try_)?convert$/.test(name)) {
      type = readType(parser, parts);
    } else if (isKeyword && parser.seesName()) {
      parts.push(parser.name());
    } else {
      while (parser.takeOneOf(parts, BEFORE_ARGUMENT));
      if (parser.peek(1).key === "=>") parts.push(parser.name(), parser.next().key);
      parts.push(parser.expression());
    }
    if (parser.take(parts, "AS") || parser.take(parts, "RETURNING") || parser.take(parts, "USING")) {
      type = readType(parser, parts);
    }
    while (parser.takeOneOf(parts, AFTER_ARGUMENT));
  }
  return type;
}

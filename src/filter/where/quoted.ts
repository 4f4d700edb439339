import { isUtf8 } from "node:buffer";
import { syntaxFault } from "./tree.ts";

/** Finds the end of a string or name whose opening quote is at `start`. The body keeps its escapes. */
export function readQuoted(sql: string, start: number, backslashes: boolean): { body: string; end: number } {
  const quote = sql[start] === "[" ? "]" : sql[start];
  let body = "";
  for (let at = start + 1; at < sql.length; at++) {
    if (backslashes && sql[at] === "\\") body += sql[at++];
    else if (sql[at] === quote && sql[++at] !== quote) return { body, end: at };
    body += sql[at];
  }
  throw syntaxFault(start, "This quote is never closed.", `Close it with ${quote}.`);
}

const CONTROLS: Record<string, string> = { b: "\b", n: "\n", r: "\r", t: "\t" };
const MYSQL_ESCAPES: Record<string, string> = { ...CONTROLS, 0: "\0", Z: "\x1a", "%": "\\%", _: "\\_" };
const POSTGRES_ESCAPES: Record<string, string> = { ...CONTROLS, f: "\f", v: "\v" };

export function unescapeMysql(body: string): string {
  return body.replace(/\\(.)/gs, (_, letter: string) => MYSQL_ESCAPES[letter] ?? letter);
}

/** The body of E'…'. */
export function unescapePostgres(body: string, at: number): string {
  const escapes = /((?:\\[0-7]{1,3}|\\x[\da-fA-F]{1,2})+)|\\(u[\da-fA-F]{4}|U[\da-fA-F]{8})|\\(.)/gs;
  const text = body.replace(escapes, (_, run: string, code: string, letter: string) => {
    if (code) return character(code.slice(1), at);
    if (letter === "u" || letter === "U") throw badEscape(at);
    if (letter) return POSTGRES_ESCAPES[letter] ?? letter;
    const codes = run.split("\\").slice(1);
    const bytes = Buffer.from(codes.map((byte) => Number(byte[0] === "x" ? `0${byte}` : `0o${byte}`)));
    if (!isUtf8(bytes)) throw badEscape(at);
    return bytes.toString();
  });
  return storable(text, at);
}

/** The body of U&'…' or U&"…". */
export function unescapeUnicode(body: string, at: number): string {
  const text = body.replace(/\\(\\|[\da-f]{4}|\+[\da-f]{6})?/gi, (_, code?: string) => {
    if (!code) throw badEscape(at);
    return code === "\\" ? code : character(code, at);
  });
  return storable(text, at);
}

/** Where the text has a NUL or half a surrogate pair, neither of which can be sent as SQL. Else -1. */
export function findUnsendable(text: string): number {
  return text.search(/[\0\p{Surrogate}]/u);
}

function storable(text: string, at: number): string {
  if (findUnsendable(text) >= 0) throw badEscape(at);
  return text;
}

function character(hex: string, at: number): string {
  const code = Number.parseInt(hex, 16);
  if (code > 0x10ffff) throw badEscape(at);
  return String.fromCodePoint(code);
}

function badEscape(at: number) {
  return syntaxFault(at, "An escape in this string stands for no character.");
}

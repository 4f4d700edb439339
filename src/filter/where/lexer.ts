import { findUnsendable, readQuoted, unescapeMysql, unescapePostgres, unescapeUnicode } from "./quoted.ts";
import { type Family, FilterFault, syntaxFault } from "./tree.ts";

export interface Token {
  /** A `name` was quoted and a `word` was not. `bits` is a literal such as X'1F'. */
  kind: "word" | "name" | "text" | "number" | "bits" | "operator" | "mark" | "end";
  /** Without quotes or escapes. */
  text: string;
  /** A word in upper case, or an operator or mark as it is. Empty for data. */
  key: string;
  national: boolean;
  at: number;
}

const MAX_LENGTH = 1_000_000;

const SPACE = /\s+/y;
const WORD = /(?:[A-Za-z_]|[^\0-\x7f\s])(?:[\w$]|[^\0-\x7f\s])*/y;
const NUMBER = /0x[\da-f_]+|0o[0-7_]+|0b[01_]+|(?:\d[\d_]*(?:\.[\d_]*)?|\.\d[\d_]*)(?:e[+-]?\d+)?/iy;
const BITS = /x'[\da-f]*'|b'[01]*'/iy;
const MARK = /::|[(),.:[\]]/y;
const DOLLAR_QUOTE = /\$(?:[\p{L}_][\p{L}\w]*)?\$/uy;

const DIALECTS: Record<Family, Record<"comment" | "operator" | "parameter" | "name" | "text", RegExp>> = {
  postgres: {
    comment: /--[^\n\r]*/y,
    operator: /(?:(?!--|\/\*)[-+*/<>=~!@#%^&|`?]){1,63}/y,
    parameter: /\$\d/y,
    name: /(?:u&)?"/iy,
    text: /(?:e|u&)?'/iy,
  },
  mysql: {
    comment: /(?:#|--(?=\s|$))[^\n]*/y,
    operator: /<=>|->>|->|<<|>>|<=|>=|<>|!=|&&|\|\||[-+*/%<>=~!^&|]/y,
    parameter: /[@?]/y,
    name: /`/y,
    text: /n?'|"/iy,
  },
  sqlserver: {
    comment: /--[^\n\r]*/y,
    operator: /<<|>>|<=|>=|<>|![=<>]|\|\||[-+*/%<>=~^&|]/y,
    parameter: /[@?]/y,
    name: /["[]/y,
    text: /n?'/iy,
  },
};

export function parameterFault(at: number): FilterFault {
  const fact = "A filter cannot take a parameter or a variable.";
  return new FilterFault("FILTER_PARAMETER", at, fact, "Write the value itself.");
}

export function severalFault(at: number): FilterFault {
  const remedy = "Write only what would follow WHERE, and join conditions with AND or OR.";
  return syntaxFault(at, "A filter is one expression, and this is past its end.", remedy);
}

/** Splits a filter into tokens, without its comments. The last token is `end`. */
export function tokenize(sql: string, family: Family): Token[] {
  if (sql.length > MAX_LENGTH) {
    const fact = "The filter is longer than a million characters.";
    throw new FilterFault("FILTER_TOO_LARGE", MAX_LENGTH, fact, "Shorten it.");
  }
  const unsendable = findUnsendable(sql);
  if (unsendable >= 0) throw syntaxFault(unsendable, "SQL cannot hold this character.");
  return new Lexer(sql, family).all();
}

class Lexer {
  private at = 0;

  constructor(
    private readonly sql: string,
    private readonly family: Family,
  ) {}

  all(): Token[] {
    const tokens: Token[] = [];
    for (;;) {
      const gapStart = this.at;
      while (this.take(SPACE) || this.take(DIALECTS[this.family].comment) || this.blockComment());
      const { at } = this;
      const [kind, text] = this.next();
      const last = tokens.at(-1);
      if (kind === "text" && last?.kind === "text" && this.continues(last, this.sql.slice(gapStart, at))) {
        last.text += text;
        continue;
      }
      let key = kind === "operator" || kind === "mark" ? text : "";
      if (kind === "word") key = text.replace(/[a-z]+/g, (letters) => letters.toUpperCase());
      const national = kind === "text" && this.sql[at].toUpperCase() === "N";
      tokens.push({ kind, text, key, national, at });
      if (kind === "end") return tokens;
    }
  }

  /** Whether a string that follows `first` is more of it. */
  private continues(first: Token, gap: string): boolean {
    if (this.family !== "postgres") return this.family === "mysql";
    return /[\n\r]/.test(gap) && this.sql[first.at] === "'";
  }

  private next(): [Token["kind"], string] {
    const { at, sql } = this;
    const dialect = DIALECTS[this.family];
    if (at === sql.length) return ["end", ""];
    if (this.take(dialect.parameter)) throw parameterFault(at);
    if (sql[at] === ";") throw severalFault(at);

    if (this.take(dialect.text)) return ["text", this.quoted(at, this.family === "mysql")];
    if (this.take(dialect.name)) return ["name", this.quoted(at, false)];
    if (this.family === "postgres" && this.take(DOLLAR_QUOTE)) return ["text", this.dollarQuoted(at)];
    if (this.take(BITS)) return ["bits", this.since(at)];
    if (this.take(NUMBER)) {
      if (!this.take(WORD)) return ["number", this.since(at)];
      if (this.family === "mysql" && !/[.+-]/.test(this.since(at))) return ["word", this.since(at)];
      throw syntaxFault(at, "This number runs into a word.", "Put a space between them, or quote it.");
    }
    if (this.take(WORD)) return ["word", this.since(at)];
    if (this.take(MARK)) return ["mark", this.since(at)];
    if (this.take(dialect.operator)) return ["operator", this.operator(at)];
    throw syntaxFault(at, `The character ${JSON.stringify(sql[at])} means nothing here.`);
  }

  /** Called just past the opening quote, whose prefix starts at `start`. */
  private quoted(start: number, mysqlEscapes: boolean): string {
    const prefix = this.sql.slice(start, this.at - 1).toUpperCase();
    const { body, end } = readQuoted(this.sql, this.at - 1, mysqlEscapes || prefix === "E");
    this.at = end;
    if (prefix === "E") return unescapePostgres(body, start);
    if (prefix === "U&") return unescapeUnicode(body, start);
    return mysqlEscapes ? unescapeMysql(body) : body;
  }

  private dollarQuoted(start: number): string {
    const quote = this.since(start);
    const end = this.sql.indexOf(quote, this.at);
    if (end < 0) throw syntaxFault(start, "This quote is never closed.", `Close it with ${quote}.`);
    this.at = end + quote.length;
    return this.sql.slice(start + quote.length, end);
  }

  /** PostgreSQL reads `>-` as two operators, but `#-` as one. */
  private operator(start: number): string {
    if (this.family === "postgres" && !/[~!@#%^&|`?]/.test(this.since(start))) {
      while (this.at > start + 1 && "+-".includes(this.sql[this.at - 1])) this.at--;
    }
    return this.since(start);
  }

  private blockComment(): boolean {
    const { at: start, sql } = this;
    if (!sql.startsWith("/*", start)) return false;
    if (this.family === "mysql" && this.take(/\/\*M?!/y)) {
      throw syntaxFault(start, "The server would run this comment.", "Write its content outside it.");
    }
    const edges = this.family === "mysql" ? /\*\//g : /\/\*|\*\//g;
    edges.lastIndex = start + 2;
    for (let depth = 1; depth > 0; ) {
      const edge = edges.exec(sql);
      if (!edge) throw syntaxFault(start, "This comment is never closed.", "Close it with */.");
      depth += edge[0] === "/*" ? 1 : -1;
    }
    this.at = edges.lastIndex;
    return true;
  }

  private take(pattern: RegExp): boolean {
    pattern.lastIndex = this.at;
    if (!pattern.test(this.sql)) return false;
    this.at = pattern.lastIndex;
    return true;
  }

  private since(start: number): string {
    return this.sql.slice(start, this.at);
  }
}

import type { TableName } from "../../model/table.ts";

export interface Token {
  /** A name is quoted. Double quotes count as one, since ANSI_QUOTES may be on. */
  kind: "word" | "name" | "string" | "symbol";
  /** Without its quotes. */
  text: string;
}

/** The server runs what is inside a comment that starts with an exclamation mark. */
const BLANK = /\s+|\/\*M?!\d*|\*\/|\/\*[\s\S]*?\*\/|(?:#|--(?=\s|$))[^\n]*/y;
const WORD = /[\w$\u0080-\uffff]+/y;

export function tokenize(sql: string, backslashEscapes = true): Token[] {
  const tokens: Token[] = [];
  let at = 0;
  const match = (pattern: RegExp) => {
    pattern.lastIndex = at;
    const text = pattern.exec(sql)?.[0];
    at += text?.length ?? 0;
    return text;
  };
  while (at < sql.length) {
    if (match(BLANK)) continue;
    const word = match(WORD);
    if (word) {
      tokens.push({ kind: "word", text: word });
      continue;
    }
    const quote = sql[at++];
    if (!"'\"`".includes(quote)) {
      tokens.push({ kind: "symbol", text: quote });
      continue;
    }
    const start = at;
    const escapes = backslashEscapes && quote !== "`";
    while (at < sql.length && (sql[at] !== quote || sql[at + 1] === quote)) {
      at += sql[at] === quote || (escapes && sql[at] === "\\") ? 2 : 1;
    }
    const text = sql.slice(start, at++).replaceAll(quote + quote, quote);
    tokens.push({ kind: quote === "'" ? "string" : "name", text });
  }
  return tokens;
}

/** A token as a keyword or symbol to compare with, in upper case. Empty for anything quoted. */
export function keyword(token: Token | undefined): string {
  return token?.kind === "word" || token?.kind === "symbol" ? token.text.toUpperCase() : "";
}

export class TokenReader {
  private at = 0;

  constructor(private readonly tokens: Token[]) {}

  /** Takes the first of these phrases that comes next. */
  take(...phrases: string[]): boolean {
    const found = phrases
      .map((phrase) => phrase.split(" "))
      .find((words) => words.every((word, ahead) => keyword(this.tokens[this.at + ahead]) === word));
    this.at += found?.length ?? 0;
    return found !== undefined;
  }

  /** Goes on to just after a phrase. False if it never comes. */
  seek(phrase: string): boolean {
    for (; this.at < this.tokens.length; this.at++) if (this.take(phrase)) return true;
    return false;
  }

  name(): string {
    return this.tokens[this.at++]?.text ?? "";
  }

  table(schema: string): TableName {
    const name = this.name();
    return this.take(".") ? { schema: name, name: this.name() } : { schema, name };
  }

  /** Takes what is left, or what is left of the open bracket, split at its own commas. */
  list(): Token[][] {
    const items: Token[][] = [[]];
    for (let depth = 0; this.at < this.tokens.length; ) {
      const token = this.tokens[this.at++];
      const symbol = keyword(token);
      depth += symbol === "(" ? 1 : symbol === ")" ? -1 : 0;
      if (depth < 0) break;
      if (depth === 0 && symbol === ",") items.push([]);
      else items[items.length - 1].push(token);
    }
    return items;
  }
}

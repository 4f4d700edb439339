import type { Token } from "./lexer.ts";
import { type Expr, type Family, type FilterFault, node, type Part, syntaxFault } from "./tree.ts";

/** A place in a filter's tokens. What it takes is appended to the `parts` of the node being built. */
export class Cursor {
  index = 0;

  constructor(
    private readonly tokens: Token[],
    readonly family: Family,
  ) {}

  peek(ahead = 0): Token {
    return this.tokens[Math.min(this.index + ahead, this.tokens.length - 1)];
  }

  next(): Token {
    const token = this.peek();
    this.index++;
    return token;
  }

  sees(...keys: string[]): boolean {
    return keys.every((key, ahead) => this.peek(ahead).key === key);
  }

  /** Takes these keys if they all come next, in order. */
  take(parts: Part[], ...keys: string[]): boolean {
    if (!this.sees(...keys)) return false;
    this.index += keys.length;
    parts.push(...keys);
    return true;
  }

  takeOneOf(parts: Part[], keys: ReadonlySet<string>): boolean {
    return keys.has(this.peek().key) && this.take(parts, this.peek().key);
  }

  expect(parts: Part[], key: string): void {
    if (!this.take(parts, key)) throw this.expected(key);
  }

  seesName(ahead = 0): boolean {
    const { kind } = this.peek(ahead);
    return kind === "word" || kind === "name";
  }

  /** PostgreSQL folds a name without quotes to lower case. */
  name(): Expr {
    if (!this.seesName()) throw this.expected("a name");
    const { kind, text, at } = this.next();
    if (kind === "name") return { ...node("name", text, at), quoted: true };
    const folds = this.family === "postgres";
    return node("name", folds ? text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()) : text, at);
  }

  /** Takes `a`, `a.b` and so on, and returns the names. */
  path(parts: Part[]): Expr[] {
    const names: Expr[] = [];
    do {
      const name = this.name();
      names.push(name);
      parts.push(name);
    } while (this.seesName(1) && this.take(parts, "."));
    return names;
  }

  expected(what: string): FilterFault {
    const { kind, key, at } = this.peek();
    const found = kind === "end" ? "the filter ends" : `found ${key.slice(0, 64) || `a ${kind}`}`;
    return syntaxFault(at, `Expected ${what}, but ${found}.`);
  }
}

export function keys(list: string): ReadonlySet<string> {
  return new Set(list.trim().split(/\s+/));
}

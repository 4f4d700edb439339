import { Cursor, keys } from "./cursor.ts";
import { parameterFault, severalFault, tokenize } from "./lexer.ts";
import { readOperand, readType } from "./operands.ts";
import { type Expr, type Family, FilterFault, type Kind, node, type Part, syntaxFault } from "./tree.ts";

const MAX_DEPTH = 200;

/** How tightly operators bind. The order among those above `Operator` is left to the source. */
const Level = {
  Any: 0,
  Or: 1,
  Xor: 2,
  And: 3,
  Not: 4,
  Is: 5,
  Compare: 6,
  Range: 7,
  Operator: 8,
  Sum: 9,
  Zone: 10,
  Prefix: 11,
};

const COMPARISONS = keys("= <> != < <= > >=");
const ARITHMETIC = keys("+ - * / % ^");
const TRUTHS = keys("NULL TRUE FALSE UNKNOWN");
const PROPERTIES = keys(`JSON VALUE SCALAR ARRAY OBJECT WITH WITHOUT UNIQUE KEYS
  NFC NFD NFKC NFKD NORMALIZED DOCUMENT`);
const MYSQL_OPERATORS = keys("DIV MOD");
const CLAUSES = keys(", ) ORDER GROUP HAVING LIMIT OFFSET FETCH UNION INTERSECT EXCEPT FOR");
/** Words that match a pattern, and the operator that each stands for. */
const MATCHERS = [
  { words: ["LIKE"], operator: "~~" },
  { words: ["ILIKE"], operator: "~~*" },
  { words: ["SIMILAR", "TO"], operator: "~" },
  { words: ["REGEXP"], operator: "~" },
  { words: ["RLIKE"], operator: "~" },
  { words: ["SOUNDS", "LIKE"], operator: "=" },
];

export function parseFilter(sql: string, family: Family): Expr {
  const tokens = tokenize(sql, family);
  const query = tokens.find(({ key }, index) => key === "SELECT" && tokens[index - 1]?.key !== ".");
  if (query) throw subqueryFault(query.at);

  const parser = new Parser(tokens, family);
  if (parser.sees("WHERE"))
    throw syntaxFault(parser.peek().at, "A filter starts after the word WHERE.", "Remove it.");
  const expr = parser.expression();
  if (parser.peek().kind === "end") return expr;
  throw CLAUSES.has(parser.peek().key)
    ? severalFault(parser.peek().at)
    : parser.expected("an operator, AND or OR");
}

function subqueryFault(at: number): FilterFault {
  return new FilterFault(
    "FILTER_SUBQUERY",
    at,
    "A subquery's answer can change while the row does not, so the copy would go stale.",
    "List the values, or filter on a column of this table.",
  );
}

/** Reads the operators of an expression, by precedence. */
export class Parser extends Cursor {
  private depth = 0;

  /** Reads as far as operators bind more tightly than `floor`. */
  expression(floor: number = Level.Any): Expr {
    const { depth } = this;
    this.descend();
    let left = this.prefixed();
    for (let longer = this.extend(left, floor); longer; longer = this.extend(left, floor)) {
      left = longer;
      this.descend();
    }
    this.depth = depth;
    return left;
  }

  /** Reads `a, b, c` and the closing bracket. */
  list(parts: Part[], closer: string): void {
    do parts.push(this.expression());
    while (this.take(parts, ","));
    this.expect(parts, closer);
  }

  private descend(): void {
    if (++this.depth <= MAX_DEPTH) return;
    const fact = `The filter nests more than ${MAX_DEPTH} deep.`;
    throw new FilterFault("FILTER_TOO_LARGE", this.peek().at, fact, "Flatten it.");
  }

  private prefixed(): Expr {
    const { kind, key, at } = this.peek();
    if (key === "TABLE" || key === "WITH" || this.sees("VALUES", "(")) throw subqueryFault(at);
    if (key === "?" || key === ":") throw parameterFault(at);
    const parts: Part[] = [];
    if (this.take(parts, "NOT")) return node("not", "", at, [...parts, this.expression(Level.Not)]);
    if (this.family === "mysql" && this.take(parts, "BINARY")) {
      return node("other", "", at, [...parts, this.expression(Level.Prefix)]);
    }
    if (kind !== "operator" || COMPARISONS.has(key)) return readOperand(this);

    this.next();
    const operand = this.expression(Level.Prefix);
    if (key === "-" && operand.kind === "number" && operand.text[0] !== "-") {
      return node("number", `-${operand.text}`, at);
    }
    return node("operator", key, at, [key, operand]);
  }

  /** Makes `left` the first operand of what follows it, if that binds more tightly than `floor`. */
  private extend(left: Expr, floor: number): Expr | undefined {
    const word = this.connective();
    if (word) {
      const level = { OR: Level.Or, XOR: Level.Xor, AND: Level.And }[word];
      return level > floor ? this.junction(left, word, level) : undefined;
    }
    return (
      this.suffix(left) ??
      (floor < Level.Is ? this.is(left) : undefined) ??
      (floor < Level.Range ? this.range(left) : undefined) ??
      this.infix(left, floor)
    );
  }

  private connective(): "AND" | "OR" | "XOR" | undefined {
    const { key } = this.peek();
    if (key === "AND" || key === "OR") return key;
    if (this.family !== "mysql") return undefined;
    if (key === "&&") return "AND";
    if (key === "||") return "OR";
    return key === "XOR" ? key : undefined;
  }

  private junction(first: Expr, word: "AND" | "OR" | "XOR", level: number): Expr {
    const parts: Part[] = [first];
    while (this.connective() === word) {
      this.next();
      parts.push(word, this.expression(level));
    }
    return node(({ AND: "and", OR: "or", XOR: "other" } as const)[word], "", first.at, parts);
  }

  private suffix(left: Expr): Expr | undefined {
    const parts: Part[] = [left];
    if (this.take(parts, "::")) return node("cast", readType(this, parts), left.at, parts);
    if (this.take(parts, ".")) {
      const field = this.name();
      return node("field", field.text, left.at, [...parts, field]);
    }
    if (this.take(parts, "COLLATE")) {
      this.path(parts);
    } else if (this.take(parts, "[")) {
      while (!this.take(parts, "]")) if (!this.take(parts, ":")) parts.push(this.expression());
    } else {
      return undefined;
    }
    return node("other", "", left.at, parts);
  }

  private is(left: Expr): Expr | undefined {
    const { key } = this.peek();
    const parts: Part[] = [left];
    if (this.take(parts, "ISNULL") || this.take(parts, "NOTNULL")) {
      return { ...node("is", "null", left.at, parts), negated: key === "NOTNULL" };
    }
    if (!this.take(parts, "IS")) return undefined;
    const negated = this.take(parts, "NOT");
    const truth = this.peek().key.toLowerCase();
    if (this.takeOneOf(parts, TRUTHS)) return { ...node("is", truth, left.at, parts), negated };
    if (this.take(parts, "DISTINCT", "FROM")) {
      parts.push(this.expression(Level.Is));
      return { ...node("distinct", "=", left.at, parts), negated };
    }
    if (!this.takeOneOf(parts, PROPERTIES)) throw this.expected("NULL, TRUE, FALSE or DISTINCT FROM");
    while (this.takeOneOf(parts, PROPERTIES));
    return node("other", "", left.at, parts);
  }

  private range(left: Expr): Expr | undefined {
    const start = this.index;
    const parts: Part[] = [left];
    const negated = this.take(parts, "NOT");
    const made = (kind: Kind, text: string): Expr => ({ ...node(kind, text, left.at, parts), negated });

    if (this.take(parts, "IN", "(")) {
      this.list(parts, ")");
      return made("in", "=");
    }
    if (this.take(parts, "BETWEEN")) {
      this.take(parts, "SYMMETRIC") || this.take(parts, "ASYMMETRIC");
      parts.push(this.expression(Level.Range));
      this.expect(parts, "AND");
      parts.push(this.expression(Level.Range));
      return made("between", "<=");
    }
    if (this.take(parts, "OVERLAPS") || this.take(parts, "MEMBER", "OF")) {
      parts.push(this.expression(Level.Range));
      return made("other", "");
    }
    const matcher = MATCHERS.find(({ words }) => this.take(parts, ...words));
    if (matcher) {
      parts.push(this.expression(Level.Range));
      if (this.take(parts, "ESCAPE")) parts.push(this.expression(Level.Range));
      return made("like", matcher.operator);
    }
    this.index = start;
    return undefined;
  }

  private infix(left: Expr, floor: number): Expr | undefined {
    const { kind, key } = this.peek();
    const parts: Part[] = [left];
    const made = (made: Kind, text: string, level: number) =>
      node(made, text, left.at, [...parts, this.expression(level)]);

    if (floor < Level.Zone && this.take(parts, "AT", "TIME", "ZONE")) return made("zone", "", Level.Zone);
    if (floor < Level.Operator && this.take(parts, "OPERATOR", "(")) {
      if (this.seesName()) parts.push(this.name());
      this.take(parts, ".");
      const operator = this.peek();
      if (operator.kind !== "operator") throw this.expected("an operator");
      this.expect(parts, operator.key);
      this.expect(parts, ")");
      return made("operator", operator.key, Level.Operator);
    }
    if (kind !== "operator" && !(this.family === "mysql" && MYSQL_OPERATORS.has(key))) return undefined;

    const level = COMPARISONS.has(key) ? Level.Compare : ARITHMETIC.has(key) ? Level.Sum : Level.Operator;
    if (level <= floor) return undefined;
    this.next();
    const operator = key === "!=" ? "<>" : key;
    parts.push(operator);
    return made(level === Level.Compare ? "compare" : "operator", operator, level);
  }
}

import pg from "pg";

/** A token, or what stands between a pair of parentheses. */
type Item = string | Item[];
export type Parameters = Map<string, string | bigint | null>;

const TOKEN = /N?'(?:[^']|'')*'|\[(?:[^\]]|\]\])*\]|[@\w]+|<=|>=|<>|!=|::|\S/g;
const TEXT = "bpchar collate sql_latin1_general_cp1_ci_as";

/** What holds each type's values. bpchar ignores trailing spaces when it compares, as SQL Server does. */
const STORAGE: Record<string, string> = {
  bit: "int2",
  tinyint: "int2",
  smallint: "int2",
  int: "int4",
  bigint: "int8",
  decimal: "numeric",
  numeric: "numeric",
  money: "numeric(19,4)",
  smallmoney: "numeric(10,4)",
  real: "float4",
  float: "float8",
  date: "text",
  time: "text",
  datetime: "text",
  smalldatetime: "text",
  datetime2: "text",
  datetimeoffset: "text",
  uniqueidentifier: "uuid",
  char: TEXT,
  nchar: TEXT,
  varchar: TEXT,
  nvarchar: TEXT,
  varbinary: "bytea",
  xml: "text",
  sql_variant: "text",
};

export function statementsOf(batch: string): Item[][] {
  const statements: Item[][] = [[]];
  const open = [statements[0]];
  for (const token of batch.match(TOKEN) ?? []) {
    const group: Item[] = [];
    if (token === ";") statements.push(group);
    if (token === ";" || token === ")") open.pop();
    else open.at(-1)?.push(token === "(" ? group : token);
    if (token === ";" || token === "(") open.push(group);
  }
  return statements.filter(({ length }) => length > 0);
}

function isWord(item: Item | undefined, word: string): boolean {
  return typeof item === "string" && item.toLowerCase() === word;
}

function unquoted(token: Item): string {
  const text = token as string;
  return text.startsWith("[") ? text.slice(1, -1).replaceAll("]]", "]") : text.toLowerCase();
}

function argumentsOf(group: Item[]): Item[][] {
  const parts: Item[][] = [[]];
  for (const item of group) item === "," ? parts.push([]) : parts.at(-1)?.push(item);
  return parts;
}

function storageOf(name: string, size: string): string {
  if (/^n?char$/.test(name)) return TEXT.replace("bpchar", `char(${size})`);
  return STORAGE[name] === "numeric" ? `numeric(${size})` : STORAGE[name];
}

/** Respells one T-SQL statement for PostgreSQL. It knows the language's forms, not the source's statements. */
export class Translation {
  /** Statements that make the types which the statement declares. */
  readonly domains: string[] = [];
  /** Every name in it. */
  readonly names = new Set<string>();
  readonly sql: string;
  private readonly declares: boolean;

  constructor(
    statement: Item[],
    private readonly parameters: Parameters,
  ) {
    this.declares = isWord(statement[1], "table");
    this.sql = this.render(statement);
  }

  private render(items: Item[]): string {
    const out: string[] = [];
    let limit = "";
    for (let at = 0; at < items.length; at++) {
      const item = items[at];
      const group = Array.isArray(items[at + 1]) ? (items[at + 1] as Item[]) : undefined;
      if (Array.isArray(item)) {
        out.push(`(${this.render(item)})`);
      } else if (group && isWord(item, "top")) {
        limit = ` limit ${this.render(items[++at] as Item[])}`;
      } else if (group && (isWord(item, "convert") || isWord(item, "changetable"))) {
        out.push(isWord(item, "convert") ? this.convert(group) : this.changeTable(group));
        at++;
      } else if (this.declares && Object.hasOwn(STORAGE, item.toLowerCase())) {
        const altered = isWord(items[at - 3], "alter") && isWord(items[at - 2], "column");
        out.push(`${altered ? "type " : ""}${this.domain(item.toLowerCase(), group?.join(""))}`);
        if (group) at++;
      } else {
        out.push(this.token(item));
      }
    }
    return out.join(" ").replace(/('(?:[^']|'')*'|"[^"]*")| (\.) /g, "$1$2") + limit;
  }

  private token(token: string): string {
    if (/^N?'/.test(token)) return token.replace(/^N/, "").replace(/\\\r?\n/g, "");
    if (/^0x/i.test(token)) return `'\\x${token.slice(2)}'::bytea`;
    if (this.parameters.has(token)) {
      const value = this.parameters.get(token);
      if (typeof value === "bigint") return `${value}`;
      return `${value == null ? "null" : `'${value.replaceAll("'", "''")}'`}::text`;
    }
    this.names.add(unquoted(token));
    if (token.startsWith("[")) return pg.escapeIdentifier(unquoted(token));
    return isWord(token, "count_big") ? "count" : token;
  }

  private domain(name: string, size?: string): string {
    const domain = `sys."${name}${size ? `(${size})` : ""}"`;
    const create = `create domain ${domain} as ${storageOf(name, size ?? "")}`;
    this.domains.push(`do $$ begin ${create}; exception when duplicate_object then end $$`);
    return domain;
  }

  private changeTable(group: Item[]): string {
    const [[, ...name], version] = argumentsOf(group);
    const parts = name.filter((part) => part !== ".").map(unquoted);
    const qualified = ["dbo", ...parts].slice(-2).join(".");
    return `tracking.${pg.escapeIdentifier(qualified)}(${this.render(version)})`;
  }

  private convert(group: Item[]): string {
    const [[type, sizes], expression, style = ["0"]] = argumentsOf(group);
    const name = unquoted(type);
    const size = (sizes as Item[] | undefined)?.join("");
    const value = `(${this.render(expression)})`;
    if (name.endsWith("char")) {
      // Text is cut short in silence, and no length means 30.
      const text = `as_text(${value}, ${style})`;
      const cut = size === "max" ? text : `left(${text}, ${size ?? 30})`;
      return `${cut}::bpchar`;
    }
    if (name === "varbinary") return style[0] === "2" ? `decode(${value}, 'hex')` : value;
    if (name === "datetimeoffset") return `(as_time(${value}, ${size}) || right(${value}, 7))`;
    if (name.includes("time")) return `as_time(${value}, ${size ?? (name === "datetime" ? 3 : 0)})`;
    return `${value}::${storageOf(name, size ?? "")}`;
  }
}

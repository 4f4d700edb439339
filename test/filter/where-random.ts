import fc from "fast-check";

export interface RandomColumn {
  name: string;
  type: string;
  /** SQL for the values that rows have, which also serve as literals. */
  values: string[];
  /** Further literals to compare with. */
  literals?: string[];
  patterns?: string[];
}

export const quoted = (list: string) => list.split("|").map((text) => `'${text}'`);
export const bare = (list: string) => list.split(" ");

/** SQL for a table `t` in which every value of every column occurs, and NULL. */
export function randomTable(columns: RandomColumn[], seed: number): string {
  const random = fc.sample(fc.tuple(...columns.map(({ values }) => fc.constantFrom("null", ...values))), {
    seed,
    numRuns: 40,
  });
  const longest = Math.max(...columns.map(({ values }) => values.length));
  const each = Array.from({ length: longest + 1 }, (_, row) =>
    columns.map(({ values }) => values[row] ?? "null"),
  );
  const rows = [...each, ...random].map((row, id) => `(${id}, ${row.join(", ")})`);
  return `create table t (id int primary key, ${columns.map(({ name, type }) => `${name} ${type}`).join(", ")});
    insert into t values ${rows.join(", ")}`;
}

/** Filters over those columns. `others` are further tests in the source's own dialect. */
export function randomFilters(
  columns: RandomColumn[],
  others: string[],
  distinct: string[],
): fc.Arbitrary<string> {
  const not = fc.constantFrom("", "not ");
  const operator = fc.constantFrom("=", "<>", "!=", "<", "<=", ">", ">=");
  const sql = (strings: TemplateStringsArray, ...holes: (string | fc.Arbitrary<string>)[]) =>
    fc
      .tuple(...holes.map((hole) => (typeof hole === "string" ? fc.constant(hole) : hole)))
      .map((filled) => String.raw({ raw: strings }, ...filled));

  const tests = columns.map(({ name, values, literals = [], patterns }) => {
    const literal = fc.constantFrom(...values, ...literals, "null");
    const list = fc.array(literal, { minLength: 1, maxLength: 5 }).map(String);
    return fc.oneof(
      sql`${name} ${operator} ${literal}`,
      sql`${literal} ${operator} (${name})`,
      sql`${name} ${not}in (${list})`,
      sql`${name} ${not}between ${literal} and ${literal}`,
      sql`${name} ${fc.constantFrom(...distinct)} ${literal}`,
      patterns ? sql`${name} ${not}like ${fc.constantFrom(...patterns)}` : sql`${name} is ${not}null`,
    );
  });
  const leaf = fc.oneof(...tests, fc.constantFrom(...others), fc.constantFrom(...others));
  return fc.letrec<{ filter: string }>((tie) => ({
    filter: fc.oneof(
      { maxDepth: 3 },
      leaf,
      leaf,
      sql`${tie("filter")} and ${tie("filter")}`,
      sql`${tie("filter")} OR ${tie("filter")}`,
      sql`${not}(${tie("filter")})`,
      sql`(${tie("filter")}) is ${not}${fc.constantFrom("true", "false", "unknown")}`,
    ),
  })).filter;
}

/** Every comparison of every column with every literal. */
export function everyComparison(columns: RandomColumn[]): string[] {
  return columns.flatMap(({ name, values, literals = [], patterns = [] }) => [
    ...[...values, ...literals].flatMap((literal) => [
      `${name} = ${literal}`,
      `${name} < ${literal}`,
      `${name} in (${literal}, ${values[0]})`,
    ]),
    ...patterns.map((pattern) => `${name} like ${pattern}`),
  ]);
}

import type { Column, Table } from "../../model/table.ts";
import {
  ABSTAIN,
  bytesComparer,
  type Comparer,
  listComparer,
  rangeComparer,
  setComparer,
} from "./comparers.ts";
import { type Constant, constantFor } from "./constants.ts";
import { likeComparer } from "./like.ts";
import { type Expr, type Family, operandsOf, ungroup } from "./tree.ts";

/** SQL's truth values, as bits, so that a number is a set of them. */
export const TRUE = 1;
export const FALSE = 2;
export const NEITHER = 4;

export function swapTruth(truths: number): number {
  return (truths & NEITHER) | (truths & TRUE ? FALSE : 0) | (truths & FALSE ? TRUE : 0);
}

/** The truth of a test where the value is below, equal to and above the constant, and where it is NULL. */
type Truths = [below: number, equal: number, above: number, ofNull: number];

/** A test of one column that runs in process. */
export interface CellTest {
  column: number;
  compare: Comparer;
  truths: Truths;
  /** It may leave a value to the source. */
  abstains: boolean;
}

type Reading = Pick<CellTest, "compare" | "truths">;

const MATCH: Truths = [FALSE, TRUE, FALSE, NEITHER];
const COMPARISONS: Record<string, Truths> = {
  "=": MATCH,
  "<>": [TRUE, FALSE, TRUE, NEITHER],
  "<": [TRUE, FALSE, FALSE, NEITHER],
  "<=": [TRUE, TRUE, FALSE, NEITHER],
  ">": [FALSE, FALSE, TRUE, NEITHER],
  ">=": [FALSE, TRUE, TRUE, NEITHER],
};

/** Undefined if only the source can be sure of the answer. */
export function cellTestOf(expr: Expr, table: Table, family: Family): CellTest | undefined {
  const operands = expr.kind === "column" ? [expr] : operandsOf(expr).map(ungroup);
  const mirrored = expr.kind === "compare" && operands[0].column === undefined;
  const [subject, ...literals] = mirrored ? operands.toReversed() : operands;
  if (subject?.column === undefined) return undefined;

  const column = table.columns[subject.column];
  const testsNull = expr.kind === "is" && expr.text === "null";
  const reading = testsNull ? nullTest(column, family) : valueTest(expr, literals, column, family);
  if (!reading) return undefined;

  const [below, equal, above, ofNull] = expr.negated ? reading.truths.map(swapTruth) : reading.truths;
  const isFloat32 = column.type.kind === "float" && column.type.bits === 32;
  return {
    column: subject.column,
    compare: reading.compare,
    truths: mirrored ? [above, equal, below, ofNull] : [below, equal, above, ofNull],
    abstains: testsNull ? reading.compare !== anyValue : isFloat32,
  };
}

const anyValue: Comparer = () => 0;

/** IS NULL is also true of a PostgreSQL row whose fields all are, and can be of MySQL's zero date. */
function nullTest({ type, comparison }: Column, family: Family): Reading {
  let doubtful: string | undefined;
  if (family === "postgres" && comparison === "source" && ["text", "other"].includes(type.kind))
    doubtful = "(";
  if (family === "mysql" && /^(date|timestamp)/.test(type.kind)) doubtful = "0";
  const first = doubtful?.charCodeAt(0);
  return {
    compare: doubtful
      ? (bytes, start, end) => (start < end && bytes[start] === first ? ABSTAIN : 0)
      : anyValue,
    truths: [FALSE, FALSE, FALSE, TRUE],
  };
}

function valueTest(expr: Expr, literals: Expr[], column: Column, family: Family): Reading | undefined {
  const { type, comparison } = column;
  // SQL Server converts a literal to the column's type by rules of its own, and pads all text.
  if (family === "sqlserver") return undefined;
  const needsOrder = expr.kind === "between" || (expr.kind === "compare" && !["=", "<>"].includes(expr.text));
  if (comparison === "source" || (needsOrder && comparison !== "ordered")) return undefined;
  const comparerOf = (literal: Expr) => constantFor(type, literal, family)?.compare;
  const reading = (compare: Comparer | undefined, truths: Truths) => compare && { compare, truths };

  switch (expr.kind) {
    case "column":
      return type.kind === "boolean" ? reading(bytesComparer("t"), MATCH) : undefined;
    case "compare":
      return reading(comparerOf(literals[0]), COMPARISONS[expr.text]);
    case "distinct":
      return reading(comparerOf(literals[0]), [TRUE, FALSE, TRUE, TRUE]);
    case "between": {
      const [low, high] = literals.map(comparerOf);
      if (!low || !high || expr.parts.includes("SYMMETRIC")) return undefined;
      return reading(rangeComparer(low, high), MATCH);
    }
    case "in":
      return listTest(literals, column, family);
    case "like":
      return expr.text === "~~" ? reading(patternComparer(literals, column, family), MATCH) : undefined;
    default:
      return undefined;
  }
}

function listTest(items: Expr[], { type }: Column, family: Family): Reading | undefined {
  const values = items.filter((item) => item.kind !== "null");
  const constants = values.flatMap((value) => constantFor(type, value, family, items.length > 1) ?? []);
  if (constants.length < values.length) return undefined;
  const miss = values.length < items.length ? NEITHER : FALSE;
  // 1.0 equals 1.00, 0 equals -0, and padding does not count.
  const manySpellings =
    type.kind === "decimal" || type.kind === "float" || (type.kind === "text" && type.padded);
  const compare = manySpellings
    ? listComparer(ascending(constants))
    : setComparer(constants.map(({ text }) => text));
  return { compare, truths: [miss, TRUE, miss, NEITHER] };
}

function ascending(constants: Constant[]): Comparer[] {
  return constants
    .map(({ text, compare }) => ({ bytes: Buffer.from(text), compare }))
    .sort(({ bytes }, other) => other.compare(bytes, 0, bytes.length))
    .map(({ compare }) => compare);
}

function patternComparer(literals: Expr[], { type }: Column, family: Family): Comparer | undefined {
  if (type.kind !== "text" || literals.some(({ kind, national }) => kind !== "text" || national))
    return undefined;
  const [pattern, escapeCharacter = "\\"] = literals.map(({ text }) => text);
  const plainEscape = /^[^%_]$/u.test(escapeCharacter);
  const sameAsSource = family === "postgres" || !type.padded;
  return plainEscape && sameAsSource ? likeComparer(pattern, escapeCharacter) : undefined;
}

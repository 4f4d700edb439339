import type { Table } from "../../model/table.ts";
import { keys } from "./cursor.ts";
import { canonicalTime, offsetFinder, readTimeLiteral } from "./time-literal.ts";
import {
  type Expr,
  type Family,
  FilterFault,
  group,
  mapOperands,
  node,
  operandsOf,
  ungroup,
} from "./tree.ts";

const UTC = /^(Etc\/)?(UTC|UCT|GMT|GMT[-+]?0|Greenwich|Universal|Zulu)$|^[-+]00:00$/i;
/** AT TIME ZONE takes these for fixed offsets, although as a server's setting they have summer time. */
const ALSO_ABBREVIATIONS = /^(CET|EET|MET|WET)$/i;
const NAMES_ITS_ZONE =
  /^\s*(epoch|[-+]?infinity)\s*$|:\d\d(\.\d+)? ?(?!(am|pm|ad|bc)\b)[-+a-z][\w/:+-]{0,64}( BC)?$/i;
const FIXED_INTERVAL = /^(\s*[-+]?[\d.]+\s*(hour|minute|min|second|sec)s?)+$|^[-+]?\d+:[\d:.]+$/i;
const INSTANT_TYPE = /^(timestamptz|timetz|tstz(multi)?range)/;
const COMPARING = keys("compare distinct in between");
/** They give back one of their arguments, or a collection of them. */
const PASSING = keys("coalesce ifnull nullif greatest least any all some array tstzrange lower upper");
const CONTAINING = keys("@> <@ &&");
const ZONE_FREE = keys("isfinite isempty lower_inf upper_inf cardinality unix_timestamp");

/** What an expression's value is, as far as zones go. An `instant` also stands for a collection of them. */
type Sort = "instant" | "local" | "other";
interface Sorted {
  expr: Expr;
  sort: Sort;
}

/**
 * rowsift's sessions run in UTC, and the user's in `zone`. Writes that zone into each literal that
 * lacks one, and refuses any other use of an instant that is not known to be the same in every zone.
 */
export function resolveTimeZone(expr: Expr, table: Table, family: Family, zone: string): Expr {
  // SQL Server has no session zone: to it, a literal without an offset is in UTC.
  if (family === "sqlserver" || UTC.test(zone)) return expr;
  return new ZoneResolver(table, family, zone).resolve(expr).expr;
}

class ZoneResolver {
  private readonly offsetOf: (localSeconds: number) => number | undefined;

  constructor(
    private readonly table: Table,
    private readonly family: Family,
    private readonly zone: string,
  ) {
    // MySQL has its own rules for a clock change, so a named zone is left to the server.
    const fixed = readTimeLiteral(`2000-01-01 00:00${zone}`)?.offset;
    this.offsetOf = family === "mysql" ? () => fixed : offsetFinder(zone);
  }

  resolve(original: Expr): Sorted {
    if (original.column !== undefined) return { expr: original, sort: this.sortOfColumn(original.column) };
    const operands = operandsOf(original).map((operand) => this.resolve(operand));
    const sorts = operands.map(({ sort }) => sort);
    /** Rebuilds the node, with its first `count` operands read as instants. */
    const made = (sort: Sort, count = 0): Sorted => {
      const resolved = operands.map((operand, index) =>
        index < count ? this.instant(operand) : operand.expr,
      );
      let next = 0;
      return { expr: mapOperands(original, () => resolved[next++]), sort };
    };

    const { kind, text } = original;
    const called = kind === "call" ? text : "";
    if (kind === "group") return made(sorts[0]);
    if (kind === "cast" && INSTANT_TYPE.test(text)) {
      if (text === "timetz" && operands[0].expr.kind !== "text") throw this.fault(original.at);
      const resolved = made("instant", 1);
      // TIMESTAMPTZ '…' can hold only a string, and anything else here is an instant already.
      const [operand] = operandsOf(resolved.expr);
      return resolved.expr.parts.at(-1) === operand && operand.kind === "group"
        ? { expr: operand, sort: "instant" }
        : resolved;
    }
    if (kind === "zone" || called === "timezone") {
      const time = operands[kind === "zone" ? 0 : operands.length - 1];
      if (!time || time.sort === "other") throw this.fault(original.at);
      return made(time.sort === "instant" ? "local" : "instant");
    }
    if (called === "tstzrange") return made("instant", 2);
    if (called === "to_timestamp" && operands.length === 1) return made("instant");
    if (called === "make_timestamptz" && operands.length === 7) return made("instant");
    if (/^(to_timestamp|(make_)?timestamptz|timetz|from_unixtime)$/.test(called))
      throw this.fault(original.at);
    // These turn a date into an instant first.
    if (/^date_(trunc|bin)$/.test(called) && sorts[1] === "other") {
      throw this.fault(original.at, "Cast the date first, as in date_trunc('month', column::timestamp).");
    }

    if (!sorts.includes("instant")) {
      // MySQL moves a literal with an offset into the session's zone.
      const movesLiteral = this.family === "mysql" && operands.some(({ expr }) => hasOffset(ungroup(expr)));
      if (movesLiteral || called === "unix_timestamp") throw this.fault(original.at);
      if (kind === "cast") return made(text === "timestamp" ? "local" : "other");
      const staysLocal = kind === "operator" || PASSING.has(called) || called === "date_trunc";
      return made(staysLocal && sorts.includes("local") ? "local" : "other");
    }
    if (kind === "is" || ZONE_FREE.has(called) || isEpoch(original)) return made("other");
    if (called === "date_trunc" && operands.length === 3) return made("instant");
    if (COMPARING.has(kind) || (kind === "operator" && CONTAINING.has(text)))
      return made("other", operands.length);
    if (kind !== "cast" && PASSING.has(text)) return made("instant", operands.length);
    if (this.family === "postgres" && kind === "operator" && (text === "+" || text === "-")) {
      return operands.some(({ expr }) => isFixedInterval(expr)) ? made("instant") : made("other", 2);
    }
    throw this.fault(original.at);
  }

  private sortOfColumn(column: number): Sort {
    const { type } = this.table.columns[column];
    const element = type.kind === "array" ? type.element : type;
    if (INSTANT_TYPE.test(element.kind === "other" ? element.name : element.kind)) return "instant";
    return type.kind === "timestamp" ? "local" : "other";
  }

  /** An operand that the source is going to read as an instant. */
  private instant({ expr, sort }: Sorted): Expr {
    const bare = ungroup(expr);
    if (sort === "instant" || bare.kind === "null") return expr;
    const type = bare.kind === "cast" ? bare.text : undefined;
    const literal = type ? operandsOf(bare)[0] : bare;
    if (literal.kind !== "text") throw this.fault(expr.at);

    const time = readTimeLiteral(literal.text);
    if (!type && (time ? time.offset !== undefined : NAMES_ITS_ZONE.test(literal.text))) return expr;
    // A cast would cut off an offset, a time of day or decimals.
    const whole = !type || (type === "date" ? !time?.hasTime : type === "timestamp" && !time?.fraction);
    if (!time || time.offset !== undefined || !whole) throw this.fault(expr.at);

    const quote = (text: string) => node("text", text, expr.at);
    const offset = this.offsetOf(time.seconds);
    if (offset !== undefined) {
      return quote(canonicalTime({ ...time, offset }, this.family === "mysql" ? "timestamp" : "timestamptz"));
    }
    if (this.family === "mysql") {
      const name = node("name", "CONVERT_TZ", expr.at);
      return node("other", "", expr.at, [
        name,
        "(",
        literal,
        ",",
        quote(this.zone),
        ",",
        quote("+00:00"),
        ")",
      ]);
    }
    if (ALSO_ABBREVIATIONS.test(this.zone)) throw this.fault(expr.at);
    const local = node("cast", "timestamp", expr.at, ["TIMESTAMP", literal]);
    return group(node("zone", "", expr.at, [local, "AT TIME ZONE", quote(this.zone)]));
  }

  private fault(at: number, advice?: string): FilterFault {
    const remedy =
      this.family === "mysql"
        ? "Compare the column itself with a time such as '2024-01-31 00:00:00', or use unix_timestamp(column)."
        : `Name the zone, as in (column AT TIME ZONE '${this.zone}')::date or '2024-01-31 00:00+01'.`;
    const fact = `This may depend on the session's time zone, which is ${this.zone} on the source but UTC in rowsift.`;
    return new FilterFault("FILTER_TIME_ZONE", at, fact, advice ?? remedy);
  }
}

function hasOffset({ kind, text }: Expr): boolean {
  return kind === "text" && readTimeLiteral(text)?.offset !== undefined;
}

function isEpoch({ kind, text, parts }: Expr): boolean {
  if (kind !== "call" || (text !== "extract" && text !== "date_part")) return false;
  const field = parts[parts.indexOf("(") + 1];
  return typeof field !== "string" && field.kind !== "column" && field.text.toLowerCase() === "epoch";
}

/** Hours are as long in every zone, but days and months are not. */
function isFixedInterval(expr: Expr): boolean {
  if (expr.kind !== "cast" || expr.text !== "interval") return false;
  const [literal] = operandsOf(expr);
  return literal.kind === "text" && FIXED_INTERVAL.test(literal.text);
}

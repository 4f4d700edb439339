import { RowsiftError } from "../../model/errors.ts";
import { type JsonPath, type LenientJson, readLenientJson } from "../lenient-json.ts";
import { nearest } from "../nearest.ts";
import { findUnsendable } from "../where/quoted.ts";

const COMPARISONS = [">", "<", ">=", "<=", "=", "==", "<>", "!="] as const;
const FUNCTIONS = [
  ...COMPARISONS,
  "equals",
  "equalsIgnoreCase",
  "startsWith",
  "endsWith",
  "contains",
] as const;
const NODE_KEYS = ["column", "function", "value", "operator", "conditions"];

export interface Leaf {
  column: string;
  function: (typeof FUNCTIONS)[number];
  /** A number keeps its digits. */
  value: string;
  line: number;
}

/** A group matches if all the nodes of any one alternative do. */
export type RuleNode = Leaf | { alternatives: RuleNode[][] };

export interface RuleEntry {
  table: string;
  line: number;
  root: RuleNode;
}

/** Reads a KFS `skipeventbyvalue` file, and refuses whatever in it has no certain meaning. */
export function readRuleFile(file: string, encoding?: string): RuleEntry[] {
  return new RuleReader(file, readLenientJson(file, encoding)).entries();
}

class RuleReader {
  constructor(
    private readonly file: string,
    private readonly json: LenientJson,
  ) {}

  entries(): RuleEntry[] {
    return Object.entries(this.object(this.json.value, [])).map(([table, entry]) => {
      const { condition } = this.object(entry, [table], ["condition"]);
      if (condition === undefined) throw this.fault([table], `${table} has no "condition".`, "Add one.");
      return { table, line: this.json.lineOf([table]), root: this.node(condition, [table, "condition"]) };
    });
  }

  private node(value: unknown, path: JsonPath): RuleNode {
    const fields = this.object(value, path, NODE_KEYS);
    const children = fields.conditions ?? [];
    if (!Array.isArray(children)) {
      throw this.fault([...path, "conditions"], '"conditions" is not a list.', "Put it in [ ].");
    }
    if (children.length === 0) return this.leaf(fields, path);
    const stray = ["column", "function", "value"].find((key) => (fields[key] ?? "") !== "");
    if (stray) {
      const cause = `A node with "conditions" is a group, but this one also has a "${stray}".`;
      throw this.fault([...path, stray], cause, "Move that test into the list.");
    }

    const alternatives: RuleNode[][] = [];
    for (const [index, child] of children.entries()) {
      const childPath = [...path, "conditions", index];
      const parsed = this.node(child, childPath);
      const operator = this.word(child, childPath, "operator").toLowerCase();
      if (operator !== "and" && operator !== "or" && (index > 0 || operator !== "")) {
        const cause = '"operator" joins a node to the one before it, and here it is neither "and" nor "or".';
        throw this.fault([...childPath, "operator"], cause, "Write one of the two.");
      }
      if (index === 0 || operator === "or") alternatives.push([]);
      alternatives[alternatives.length - 1].push(parsed);
    }
    return { alternatives };
  }

  private leaf(fields: Record<string, unknown>, path: JsonPath): Leaf {
    const column = this.word(fields, path, "column");
    if (!column) throw this.fault(path, 'This node has neither a "column" nor "conditions".', "Fill one in.");

    const written = this.word(fields, path, "function");
    const known = FUNCTIONS.find((name) => name.toLowerCase() === written.toLowerCase());
    if (!known) {
      const remedy = `Did you mean "${nearest(written, FUNCTIONS)}"?`;
      throw this.fault([...path, "function"], `There is no function "${written}".`, remedy);
    }

    const valuePath = [...path, "value"];
    const value = typeof fields.value === "number" ? this.json.digitsOf(valuePath) : fields.value;
    if ((typeof value !== "string" && typeof value !== "boolean") || findUnsendable(String(value)) >= 0) {
      throw this.fault(
        valuePath,
        `The test of ${column} has no usable "value".`,
        "Give a number or a string.",
      );
    }
    return { column, function: known, value: String(value), line: this.json.lineOf([...path, "column"]) };
  }

  private word(fields: Record<string, unknown>, path: JsonPath, key: string): string {
    const value = fields[key] ?? "";
    if (typeof value === "string") return value.trim();
    throw this.fault([...path, key], `"${key}" is not a string.`, "Put it in quotes.");
  }

  private object(value: unknown, path: JsonPath, keys?: string[]): Record<string, unknown> {
    if (typeof value !== "object" || value === null || Array.isArray(value)) {
      const remedy =
        'A rule reads { "schema.table": { "condition": { … } } }. Remarks go in a /* comment */.';
      throw this.fault(path, "An object in { } belongs here.", remedy);
    }
    const unknown = keys && Object.keys(value).find((key) => !keys.includes(key));
    if (keys && unknown !== undefined) {
      const remedy = `Did you mean "${nearest(unknown, keys)}"? Remarks go in a /* comment */.`;
      throw this.fault([...path, unknown], `The key "${unknown}" is unknown here.`, remedy);
    }
    return value as Record<string, unknown>;
  }

  private fault(path: JsonPath, cause: string, remedy: string): RowsiftError {
    const place = `${this.file}:${this.json.lineOf(path)}`;
    return new RowsiftError({ code: "SKIP_RULE_INVALID", cause: `${place}: ${cause}`, remedy, usage: true });
  }
}

import type { z } from "zod";
import { configError, suggestion } from "./rule-set.ts";

export type Path = (string | number)[];
/** Gives `file:line` for a place in a document. */
export type Locate = (path: Path) => string;

type Issue = z.core.$ZodIssue;

/** Checks a document against its schema. The error never quotes a value, which may be a secret. */
export function validated<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  locate: Locate,
): z.output<Schema> {
  const knownKeys = new Map<unknown, string[]>();
  const result = schema.safeParse(value, {
    reportInput: true,
    error(issue) {
      if (issue.code === "unrecognized_keys" && issue.inst && "shape" in issue.inst) {
        knownKeys.set(issue.input, Object.keys(issue.inst.shape as object));
      }
      return undefined;
    },
  });
  if (result.success) return result.data;

  const issue = mostTelling(result.error.issues);
  const path = issue.path as Path;
  if (issue.code === "unrecognized_keys") {
    const known = knownKeys.get(issue.input) ?? [];
    // With no space after its colon, YAML takes a value for part of the key.
    const [key] = issue.keys[0].split(/[:=]/);
    const remedy = known.includes(key)
      ? "Put a colon and a space after it."
      : suggestion(key, known, `The keys here are ${known.join(", ")}.`);
    throw configError(locate([...path, issue.keys[0]]), `unknown key "${key}".`, remedy);
  }
  const key = path.findLast((step) => typeof step === "string");
  const subject = key === undefined ? "the content" : `"${key}"`;
  if (issue.input === undefined) throw configError(locate(path), `${subject} is missing.`, "Add it.");
  throw configError(locate(path), `${subject} has a value that it cannot take.`, remedyFor(issue));
}

/** A misspelt key also makes the right one go missing, and is the better thing to report. */
function mostTelling(issues: Issue[]): Issue {
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  if (issue.code !== "invalid_union") return issue;
  const fitting = issue.errors.find((branch) => !branch.some(isWrongKind));
  if (!fitting) return issue;
  const inner = mostTelling(fitting);
  return { ...inner, path: [...issue.path, ...inner.path] };
}

function isWrongKind({ code, path }: Issue): boolean {
  return path.length === 0 && (code === "invalid_type" || code === "invalid_value");
}

const KINDS: Record<string, string> = {
  object: "a mapping of keys to values",
  record: "a mapping of names to values",
  array: "a list",
  string: "text",
  boolean: "true or false",
  number: "a number",
};

function choices(issue: Issue): string[] {
  if (issue.code === "invalid_union") return issue.errors.flatMap((branch) => choices(branch[0]));
  if (issue.code === "invalid_value") return issue.values.map(String);
  return issue.code === "invalid_type" && issue.expected in KINDS ? [KINDS[issue.expected]] : [];
}

function remedyFor(issue: Issue): string {
  if (issue.code === "too_small" && issue.origin !== "number") return "It must not be empty.";
  const allowed = [...new Set(choices(issue))];
  return allowed.length > 0 ? `Write ${allowed.join(" or ")}.` : issue.message;
}

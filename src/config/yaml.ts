import {
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
} from "yaml";
import { configError } from "../filter/rule-set.ts";
import type { Locate, Path } from "../filter/validate.ts";

const QUOTE_IT =
  'Check the indentation, and put quotes around a whole value that holds ": " or "{", or that starts with a quote or a sign such as * or !.';

// The parser's own messages can quote the line, and so a password.
const REMEDIES: Partial<Record<ErrorCode, string>> = {
  DUPLICATE_KEY: "This key appears twice: keep one.",
  TAB_AS_INDENT: "Indent with spaces, not tabs.",
  MULTIPLE_DOCS: "Keep one document in the file.",
  BAD_DQ_ESCAPE: "Between double quotes a backslash starts an escape: use single quotes.",
};

export function parseYaml(text: string, file: string): { value: unknown; locate: Locate } {
  const lineCounter = new LineCounter();
  const options = { schema: "failsafe", customTags: ["null" as const], merge: true, prettyErrors: false };
  const document = parseDocument(text, { ...options, lineCounter, logLevel: "error" });
  const at = (offset: number) => `${file}:${Math.max(1, lineCounter.linePos(offset).line)}`;

  const [fault] = [...document.errors, ...document.warnings];
  if (fault) throw configError(at(fault.pos[0]), "this is not valid YAML.", REMEDIES[fault.code] ?? QUOTE_IT);
  visit(document, {
    Alias(_, alias) {
      if (alias.resolve(document)) return;
      throw configError(
        at(alias.range?.[0] ?? 0),
        "YAML reads a leading * as an alias.",
        "Put the text in quotes.",
      );
    },
    Pair(_, { key }) {
      // JavaScript objects would lose these names, and with them a rule.
      if (!isScalar(key) || (key.value !== null && key.value !== "__proto__")) return;
      throw configError(
        at(key.range?.[0] ?? 0),
        "this cannot be a key.",
        "Quote the name, or match it by a pattern.",
      );
    },
  });
  try {
    return {
      value: document.toJS({ maxAliasCount: 10_000 }),
      locate: (path) => at(offsetOf(document, path)),
    };
  } catch {
    throw configError(
      file,
      "its aliases cannot be expanded.",
      'Use fewer, and merge only mappings with "<<".',
    );
  }
}

/** Where the path leads, or the last place on the way that exists. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    let marker: unknown;
    if (isMap(node)) {
      const pair = node.items.find(({ key }) => isScalar(key) && key.value === step);
      [marker, node] = [pair?.key, pair?.value];
    } else if (isSeq(node) && typeof step === "number") {
      node = marker = node.items[step];
    }
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

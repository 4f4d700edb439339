import {
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Pair,
  parseDocument,
  visit,
} from "yaml";
import { configError } from "../filter/rule-set.ts";
import type { Locate, Path } from "../filter/validate.ts";

const QUOTE_IT =
  'Check the indentation, and put quotes around a whole value that holds ": " or "{", or that starts with a quote or a sign such as * or !.';

// The parser's own messages can quote the line, and so a password.
const REMEDIES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "Indent with spaces, not tabs.",
  MULTIPLE_DOCS: "Keep one document in the file.",
  BAD_DQ_ESCAPE: "Between double quotes a backslash starts an escape: use single quotes.",
};

/** Each mapping's pairs, by key. */
type Index = Map<unknown, Map<unknown, Pair>>;

/** Every scalar but null is read as text. */
export function parseYaml(text: string, file: string): { value: unknown; locate: Locate } {
  const lineCounter = new LineCounter();
  const document = parseDocument(text.replace(/\r\n?/g, "\n"), {
    schema: "failsafe",
    customTags: ["null"],
    merge: true,
    // The parser's own check takes quadratic time.
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: "error",
    lineCounter,
  });
  const at = (offset: number) => `${file}:${Math.max(1, lineCounter.linePos(offset).line)}`;

  const [fault] = [...document.errors, ...document.warnings];
  if (fault) {
    const remedy = text.includes("\u00a0") ? `Replace its no-break spaces. ${QUOTE_IT}` : QUOTE_IT;
    throw configError(at(fault.pos[0]), "this is not valid YAML.", REMEDIES[fault.code] ?? remedy);
  }
  const index = indexOf(document, at);
  try {
    const value: unknown = document.toJS({ maxAliasCount: 10_000 });
    return { value, locate: (path) => at(offsetOf(document, index, path)) };
  } catch {
    throw configError(
      file,
      "its aliases cannot be expanded.",
      'Use fewer, and merge only mappings with "<<".',
    );
  }
}

/** Also refuses keys that would lose a rule, and aliases that lead nowhere. */
function indexOf(document: Document, at: (offset: number) => string): Index {
  const index: Index = new Map();
  const anchors = new Set<string | undefined>();
  const place = (node: unknown) => at((isNode(node) && node.range?.[0]) || 0);
  visit(document, {
    Node(_, node) {
      if (!isAlias(node)) anchors.add(node.anchor);
      else if (!anchors.has(node.source)) {
        throw configError(place(node), "YAML reads a leading * as an alias.", "Put the text in quotes.");
      }
      if (!isMap(node)) return;
      const pairs = new Map<unknown, Pair>();
      index.set(node, pairs);
      for (const pair of node.items) {
        const { key } = pair;
        if (isAlias(key) && !anchors.has(key.source)) continue;
        if (!isScalar(key) || key.value === null || key.value === "__proto__") {
          throw configError(place(key), "this cannot be a key.", "Quote the name, or match it by a pattern.");
        }
        if (pairs.has(key.value)) throw configError(place(key), "this key appears twice.", "Keep one.");
        pairs.set(key.value, pair);
      }
    },
  });
  return index;
}

/** Where the path leads, or the last place on the way that exists. */
function offsetOf(document: Document, index: Index, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    const pair = index.get(node)?.get(step);
    const item = isSeq(node) && typeof step === "number" ? node.items[step] : undefined;
    const marker = pair?.key ?? item;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair?.value ?? item;
  }
  return offset;
}

import { type Node, parseTree } from "jsonc-parser";
import { ByteReader, notUnderstood, textBy } from "./bytes.ts";
import { writeJson } from "./json.ts";

const Change = { Replace: 0, Insert: 1, Remove: 2 } as const;
const PATH_STEP = /\.("(?:[^"\\]|\\.)*")|\.([^.[]+)|\[(last)?-?(\d*)\]/g;

/** A document as the server's text, opened up only along the paths that change. */
type Document = string | Document[] | Map<string, Document>;

function open(document: Document | undefined): Document[] | Map<string, Document> {
  if (typeof document === "object") return document;
  const node = document === undefined ? undefined : parseTree(document);
  if (!document || !node?.children) throw notUnderstood("a JSON change whose path is not in the document");
  const source = ({ offset, length }: Node) => document.slice(offset, offset + length);
  if (node.type === "array") return node.children.map(source);
  return new Map(node.children.map(({ children = [] }) => [children[0].value, source(children[1])]));
}

function print(document: Document): string {
  if (typeof document === "string") return document;
  if (Array.isArray(document)) return `[${document.map(print).join(", ")}]`;
  const members = [...document].map(([name, value]) => ({ name, value, key: Buffer.from(name) }));
  members.sort((a, b) => a.key.length - b.key.length || a.key.compare(b.key));
  return `{${members.map(({ name, value }) => `${JSON.stringify(name)}: ${print(value)}`).join(", ")}}`;
}

function apply(
  document: Document | undefined,
  path: RegExpMatchArray[],
  change: number,
  value: string,
): Document {
  if (path.length === 0) return value;
  const [[, quoted, bare, last, number], ...rest] = path;
  const parent = open(document);
  const here = rest.length === 0;
  if (Array.isArray(parent)) {
    const index = last ? Math.max(0, parent.length - 1 - Number(number)) : Number(number);
    if (here && change === Change.Remove) parent.splice(index, 1);
    else if (here && change === Change.Insert) parent.splice(index, 0, value);
    else parent[index] = apply(parent[index], rest, change, value);
  } else {
    const name: string = bare ?? parseTree(quoted)?.value;
    if (here && change === Change.Remove) parent.delete(name);
    else parent.set(name, apply(parent.get(name), rest, change, value));
  }
  return parent;
}

/** The text of a binary JSON value after the changes that PARTIAL_JSON logs in place of the new value. */
export function applyJsonDiff(before: Buffer, diff: Buffer): string {
  let document: Document = textBy(writeJson, before);
  for (const reader = new ByteReader(diff); !reader.done; ) {
    const change = reader.uint(1);
    if (change > Change.Remove) throw notUnderstood(`a JSON change of kind ${change}`);
    const path = [...reader.take(reader.packed()).toString().matchAll(PATH_STEP)];
    const value = change === Change.Remove ? "" : textBy(writeJson, reader.take(reader.packed()));
    document = apply(document, path, change, value);
  }
  return print(document);
}

import { readFileSync, statSync } from "node:fs";
import { runInNewContext } from "node:vm";
import { findNodeAtLocation, getNodeValue, type Node, parseTree } from "jsonc-parser";
import { JSONRepairError, jsonrepair } from "jsonrepair";
import { RowsiftError } from "../model/errors.ts";

const MAX_BYTES = 1024 * 1024;
const MAX_DEPTH = 200;
const MAX_REPAIR_SECONDS = 5;

export type JsonPath = (string | number)[];

export interface LenientJson {
  value: unknown;
  /** The line of the file on which this value, or else its nearest parent, starts. */
  lineOf(path: JsonPath): number;
  /** A number as it is spelled, since `value` holds it rounded. */
  digitsOf(path: JsonPath): string;
}

type Refuse = (line: number, cause: string, remedy: string) => never;

/**
 * Reads JSON as people save it: with comments, curly quotes, and missing or trailing commas.
 * Refuses a file whose repair would be a guess, because a lost rule lets rows through.
 */
export function readLenientJson(file: string, encoding?: string): LenientJson {
  return parseLenientJson(readText(file, encoding), file);
}

/** The same for JSON that is already in hand. `file` names it in errors. */
export function parseLenientJson(saved: string, file: string): LenientJson {
  const refuse: Refuse = (line, cause, remedy) => {
    throw new RowsiftError({ code: "FILE_SYNTAX", cause: `${file}:${line}: ${cause}`, remedy, usage: true });
  };
  const text = saved.replace(/\r\n?/g, "\n");
  const outline = checkOutline(text, refuse);
  const json = repair(text, refuse);
  const root = parseTree(json) ?? refuse(1, "The file holds no JSON.", "Name another file.");

  const repairedLineAt = lineFinder(json);
  const lineOfNode = (node: Node) => outline.lines[repairedLineAt(node.offset) - 1] ?? 1;
  if (checkKeys(root, lineOfNode, refuse) !== outline.containers) {
    refuse(1, "The file is not one JSON value.", "Remove the rest, or put it in a /* comment */.");
  }

  const lineOf = (path: JsonPath): number => {
    const node = findNodeAtLocation(root, [...path]);
    if (!node) return lineOf(path.slice(0, -1));
    return lineOfNode(node.parent?.type === "property" ? node.parent : node);
  };
  const digitsOf = (path: JsonPath): string => {
    const node = findNodeAtLocation(root, [...path]);
    return node ? json.slice(node.offset, node.offset + node.length) : "";
  };
  return { value: getNodeValue(root), lineOf, digitsOf };
}

export function readText(file: string, encoding = "utf-8"): string {
  const unreadable = (cause: string, remedy: string) =>
    new RowsiftError({ code: "FILE_UNREADABLE", cause, remedy, usage: true });
  try {
    const stats = statSync(file);
    if (!stats.isFile()) throw unreadable(`${file} is not a file.`, "Correct the path.");
    if (stats.size > MAX_BYTES) throw unreadable(`${file} is larger than 1 MiB.`, "Shorten it.");
    return new TextDecoder(encoding, { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    if (error instanceof RowsiftError) throw error;
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ERR_ENCODING_NOT_SUPPORTED") {
      throw unreadable(`${encoding} is not a known encoding.`, "Use a name such as utf-8, gbk or utf-16le.");
    }
    if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") {
      throw unreadable(
        `${file} is not ${encoding} text.`,
        "Save it as UTF-8, or state its encoding, such as gbk or utf-16le.",
      );
    }
    throw unreadable(`${file} cannot be read (${code}).`, "Check its path and permissions.");
  }
}

/** A comment, a string in any quotes that the repair knows, a bracket, an ellipsis or a line end. */
const LANDMARK = new RegExp(
  [
    String.raw`/\*[^]*?(?:\*/|$)|//[^\n]*`,
    String.raw`"(?:[^"\\\n]|\\.)*(")?`,
    String.raw`'(?:[^'\\\n]|\\.)*(')?`,
    String.raw`[“”](?:[^"“”\\\n]|\\.)*(["“”])?`,
    String.raw`[‘’](?:[^'‘’\\\n]|\\.)*(['‘’])?`,
    String.raw`[{}[\]\n]|\.\.\.`,
  ].join("|"),
  "g",
);

/**
 * The repair would close whatever is open and drop what it cannot place, so a file that was cut
 * short would pass for a whole one. Also gives, for each line of the repaired text, the file's line.
 */
function checkOutline(text: string, refuse: Refuse): { lines: number[]; containers: number } {
  const cutShort = "Check that the file is complete, then close it.";
  const open: { bracket: string; line: number }[] = [];
  const lines = [1];
  let line = 1;
  let containers = 0;
  for (const [mark, ...closingQuotes] of text.matchAll(LANDMARK)) {
    if (mark === "\n") {
      lines.push(++line);
    } else if (mark[0] === "/") {
      if (mark[1] === "*" && !mark.endsWith("*/")) refuse(line, "This comment never ends.", cutShort);
      line += mark.split("\n").length - 1;
    } else if (mark === "{" || mark === "[") {
      containers++;
      if (open.push({ bracket: mark, line }) > MAX_DEPTH) {
        refuse(line, `Brackets nest more than ${MAX_DEPTH} deep.`, "Flatten them.");
      }
    } else if (mark === "}" || mark === "]") {
      if (open.pop()?.bracket !== (mark === "}" ? "{" : "[")) {
        refuse(line, `This ${mark} does not match the bracket before it.`, "Pair the brackets.");
      }
    } else if (mark === "...") {
      refuse(line, "Something was left out at the three dots.", "Write it out, or remove them.");
    } else if (!closingQuotes.some(Boolean)) {
      refuse(line, "A string does not end on its line.", "Close it with the quote that opens it.");
    } else if (mark.replace(/\\(?:["'“”‘’\\/bfnrt]|u[\da-fA-F]{4})/g, "").includes("\\")) {
      refuse(line, "A string has a backslash that starts no JSON escape.", "Write it twice.");
    }
  }
  const unclosed = open.pop();
  if (unclosed) refuse(unclosed.line, `This ${unclosed.bracket} is never closed.`, cutShort);
  if (containers === 0) refuse(1, "The file holds no JSON object or array.", "Check its path and encoding.");
  return { lines, containers };
}

/** Each missing comma costs the repair a copy of the text so far, hence the time limit. */
function repair(text: string, refuse: Refuse): string {
  try {
    return runInNewContext("jsonrepair(text)", { jsonrepair, text }, { timeout: MAX_REPAIR_SECONDS * 1000 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT") {
      refuse(
        1,
        `The file has more faults than ${MAX_REPAIR_SECONDS} seconds can repair.`,
        "Save it as strict JSON.",
      );
    }
    const line = error instanceof JSONRepairError ? lineFinder(text)(error.position) : 1;
    return refuse(line, "This is not JSON.", "Correct it. Remarks go in a /* comment */.");
  }
}

/** Refuses a key that would overwrite another. Returns the number of objects and arrays. */
function checkKeys(node: Node, lineOf: (node: Node) => number, refuse: Refuse): number {
  let containers = node.type === "object" || node.type === "array" ? 1 : 0;
  const seen = new Map<string, Node>();
  for (const child of node.children ?? []) {
    if (child.type === "property") {
      const key: string = child.children?.[0].value;
      const first = seen.get(key);
      if (first) {
        refuse(lineOf(child), `The key "${key}" is also on line ${lineOf(first)}.`, "Join the two into one.");
      }
      seen.set(key, child);
    }
    containers += checkKeys(child, lineOf, refuse);
  }
  return containers;
}

function lineFinder(text: string): (offset: number) => number {
  const lines = new Int32Array(text.length + 1);
  for (let at = 0, line = 1; at <= text.length; at++) {
    lines[at] = line;
    if (text[at] === "\n") line++;
  }
  return (offset) => lines[Math.min(offset, text.length)];
}

import type { LogicalType } from "../../model/types.ts";

const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;

/**
 * Spells an array's canonical text as JSON that loses nothing. Elements that are JSON themselves
 * become strings, since their `null` would otherwise read as SQL's.
 */
export function arrayToJson(text: string, { element, delimiter = "," }: LogicalType & { kind: "array" }) {
  const opening = text.indexOf("{");
  let json = "";
  for (let at = opening; at < text.length; ) {
    const character = text[at];
    let end = at + 1;
    if (character === "{") json += "[";
    else if (character === "}") json += "]";
    else if (character === delimiter) json += ",";
    else if (character === '"') {
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      json += JSON.stringify(text.slice(at + 1, end++).replace(/\\(.)/gs, "$1"));
    } else {
      while (end < text.length && text[end] !== delimiter && text[end] !== "}") end++;
      const bare = text.slice(at, end);
      json += bare === "NULL" ? "null" : scalarToJson(bare, element);
    }
    at = end;
  }
  if (opening === 0) return json;
  const lower = text.slice(0, opening).match(/-?\d+(?=:)/g);
  return `{"lower":[${lower}],"values":${json}}`;
}

export function scalarToJson(text: string, { kind }: LogicalType): string {
  if (kind === "boolean") return text === "t" ? "true" : "false";
  const numeric = kind === "integer" || kind === "decimal" || kind === "float";
  return numeric && JSON_NUMBER.test(text) ? text : JSON.stringify(text);
}

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { configJsonSchema, configSchema } from "../../src/config/schema.ts";

const read = (file: string) => readFileSync(file, "utf8");
const filesIn = (folder: string, ending: string) =>
  readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));
const pages = ["README.md", ...filesIn("docs", ".md")].filter(existsSync);
const found = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, match]) => match);

test("every config example in the manual fits the schema", () => {
  const required = { source: "postgres://db/shop", destination: "duckdb:shop.duckdb", tables: ["orders"] };
  const examples = pages.flatMap((page) =>
    found(read(page), /^```yaml\n(.*?)^```/gms).map((text) => ({ page, text })),
  );
  expect(examples.length).toBeGreaterThan(5);
  for (const { page, text } of examples) {
    expect
      .soft(configSchema.safeParse({ ...required, ...parse(text) }).error?.message, `${page}:\n${text}`)
      .toBeUndefined();
  }
});

test("the shipped JSON Schema is current", () => {
  expect(JSON.parse(read("rowsift.schema.json")), "Run `npm run schema`.").toEqual(configJsonSchema());
});

test("the page of errors lists every code", () => {
  /** Spelled like our codes, but words of Node, a database or an imported file. */
  const foreign =
    /^(ERR|SNOWFLAKE|TIMESTAMP|CASE|HANDSHAKE|ALLOW|CONVERT|SYNTACTIC)_|^(SOURCE|DESTINATION)_(URL|USER|PASSWORD)$|^KEY_PAIR$/;
  const source = filesIn("src", ".ts").map(read).join("\n");
  const codes = [...found(source, /code: "([A-Z]+)"/g), ...found(source, /"([A-Z]+(?:_[A-Z]+)+)"[,;]/g)];
  const listed = new Set(found(read("docs/errors.md"), /`([A-Z_]+)`/g));
  expect(codes.length).toBeGreaterThan(100);
  expect([...new Set(codes)].filter((code) => !foreign.test(code) && !listed.has(code))).toEqual([]);
});

test("the manual's links lead to files", () => {
  const targets = pages.flatMap((page) =>
    found(read(page), /\]\(([\w./-]+)(?:#[\w-]+)?\)/g).map((link) => join(dirname(page), link)),
  );
  expect(targets.filter((target) => !existsSync(target))).toEqual([]);
});

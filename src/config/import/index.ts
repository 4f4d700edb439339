import { basename, dirname, extname } from "node:path";
import { Document } from "yaml";
import { parseLenientJson, readText } from "../../filter/lenient-json.ts";
import type { Locate, Path } from "../../filter/validate.ts";
import { withEnvironment } from "../environment.ts";
import { configOf } from "../load.ts";
import { parseYaml } from "../yaml.ts";
import type { Draft } from "./draft.ts";
import { importDts } from "./dts.ts";
import { type ImportOptions, importFlysync } from "./flysync.ts";
import { importOpenflow } from "./openflow.ts";

export interface Imported {
  config: Record<string, unknown>;
  /** Settings that were left out because they have no effect, and things to do. */
  notes: string[];
  /** The config with its notes as comments. */
  yaml: string;
}

/** Turns a flysync.ini, Openflow's parameters or a DTS object list into a config that loads. */
export function importSettings(file: string, options: ImportOptions = {}): Imported {
  const draft = draftOf(file, options);
  const { config, variables } = draft.finish();
  checkLoads(config, variables, file);

  const notes = [`Set these in the environment: ${variables.join(", ")}.`, ...new Set(draft.notes)];
  const document = new Document(config, { aliasDuplicateObjects: false });
  const lines = [`Imported from ${basename(file)}.`, ...notes];
  document.commentBefore = lines.map((line) => ` ${line.replace(/[\r\n]/g, " ")}`).join("\n");
  return { config, notes, yaml: document.toString({ lineWidth: 0 }) };
}

function draftOf(file: string, options: ImportOptions): Draft {
  const text = readText(file, options.encoding);
  const extension = extname(file).toLowerCase();
  if (extension === ".yaml" || extension === ".yml") {
    const { value, locate } = parseYaml(text, file);
    return importOpenflow(value, locate);
  }
  if (extension !== ".json" && !/^\s*(?:[{/]|\[\s*\{)/.test(text)) return importFlysync(file, text, options);

  const { value, lineOf } = parseLenientJson(text, file);
  const locate = (path: Path) => `${file}:${lineOf(path)}`;
  return (isObjectList(value) ? importDts : importOpenflow)(value, locate);
}

/** An object list maps each database to a mapping. Openflow's parameters are text, or come in lists. */
function isObjectList(value: unknown): boolean {
  const entries = Array.isArray(value) ? [] : Object.entries(value ?? {});
  const isDatabase = ([key, item]: [string, unknown]) =>
    key !== "component" &&
    typeof item === "object" &&
    ["name", "all", "Table"].some((each) => each in (item ?? {}));
  return entries.some(isDatabase) && !entries.some(([key]) => key === "parameterContexts");
}

/** Where the file names no source, its filters must be SQL of one source at least. */
function checkLoads(config: object, variables: string[], file: string): void {
  const locate: Locate = (path) => (path.length > 0 ? `${file} (${path.join(" > ")})` : file);
  const errors: unknown[] = [];
  for (const scheme of ["postgres", "mysql", "sqlserver"]) {
    const environment = {
      ...Object.fromEntries(variables.map((name) => [name, "x"])),
      SOURCE_URL: `${scheme}://`,
      DESTINATION_URL: "duckdb:",
    };
    try {
      configOf(withEnvironment(config, locate, environment), dirname(file), locate);
      return;
    } catch (error) {
      errors.push(error);
    }
  }
  throw errors[0];
}

import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import ini from "ini";
import { readText } from "../../filter/lenient-json.ts";
import { configError } from "../../filter/rule-set.ts";
import { commaList, Draft } from "./draft.ts";
import { type Definitions, importDropColumn, importRename, importSkipByType } from "./flysync-files.ts";
import { keyOf, type Reach, Scope } from "./flysync-scope.ts";

export interface ImportOptions {
  encoding?: string;
  /** The folder that FlySync's home variable means. The imported file's, if absent. */
  home?: string;
}

interface Setting {
  value: string;
  origin: string;
}

/** In the order in which a change passes them. */
const STAGES = ["svc-extractor-filters", "svc-thl-filters", "svc-remote-filters", "svc-applier-filters"];
const PROPERTIES = new Map([
  ["replicate", ["do", "ignore", "filePrefix"]],
  ["skipeventbyvalue", ["definitionsFile"]],
  ["skipeventbytype", ["definitionsFile"]],
  ["dropcolumn", ["definitionsFile"]],
  ["rename", ["definitionsFile"]],
  ["casetransform", ["to_upper_case"]],
]);
/** Settings that say where FlySync runs and what it connects to, and nothing about the data. */
const DEPLOYMENT =
  /^(?:(?:install|home|thl|log)-directory|profile-script|user|role|master|members|slaves|topology|start(?:-and-report)?|(?:master-)?(?:thl|rmi)-port|master-thl-host|skip-validation-check|java-mem-size|(?:replication|datasource)-(?:type|version|host|port|user|password)|[a-z]+-dbname)$/;
const HOME = /\$\{replicator\.home\.dir\}/g;

export function importFlysync(file: string, text: string, { encoding, home }: ImportOptions): Draft {
  const draft = new Draft();
  const settings = readSettings(file, text);
  const filters = activeFilters(draft, settings);
  accountFor(draft, settings, filters);

  const property = (filter: string, key: string) =>
    filters.has(filter) ? settings.get(`replicator.filter.${filter}.${key}`) : undefined;
  const pathOf = ({ value }: Setting) =>
    resolve(
      dirname(file),
      value.replace(HOME, () => resolve(home ?? dirname(file))),
    );
  const missing = (path: string, { origin }: Setting) =>
    configError(
      origin,
      `there is no file ${path}.`,
      "Copy it there, or give FlySync's home folder with --home.",
    );

  const prefix = property("replicate", "filePrefix");
  if (prefix?.value && !["do", "ignore"].some((list) => existsSync(`${pathOf(prefix)}.${list}`))) {
    throw missing(`${pathOf(prefix)}.do`, prefix);
  }
  const [wanted, ignored] = ["do", "ignore"].map((list) => {
    const listFile = prefix?.value && `${pathOf(prefix)}.${list}`;
    const lines =
      listFile && existsSync(listFile) ? readText(listFile, encoding).replace(/(^|\s)#.*/g, "$1") : "";
    return commaList(`${property("replicate", list)?.value ?? ""},${lines.replaceAll("\r", "\n")}`).map(
      reachOf,
    );
  });
  if (ignored.length > 0) draft.top.exclude_tables = ignored.map(keyOf);
  if (wanted.length === 0)
    draft.notes.push("No replicate.do list names a table, so every table is selected.");
  const scope = new Scope(draft, wanted.length > 0 ? wanted : [["*", "*"]], file);

  const importers: Record<string, (definitions: Definitions) => void> = {
    skipeventbyvalue({ file }) {
      draft.top.skip_rules = encoding ? { file, encoding } : file;
    },
    skipeventbytype: importSkipByType,
    dropcolumn: importDropColumn,
    rename: importRename,
  };
  for (const [filter, origin] of filters) {
    if (!(filter in importers)) continue;
    const definitions = property(filter, "definitionsFile");
    if (!definitions?.value) {
      throw configError(
        origin,
        `${filter} has no rule file.`,
        `Set replicator.filter.${filter}.definitionsFile.`,
      );
    }
    const path = pathOf(definitions);
    if (!existsSync(path)) throw missing(path, definitions);
    importers[filter]({ draft, scope, file: path, encoding });
  }

  if (filters.has("casetransform")) {
    const { value = "true", origin = file } = property("casetransform", "to_upper_case") ?? {};
    if (!/^(true|false)$/i.test(value))
      throw configError(origin, "to_upper_case is not a flag.", "Write true or false.");
    draft.top.identifiers = value.toLowerCase() === "true" ? "upper" : "lower";
  }
  return draft;
}

function reachOf(name: string): Reach {
  const dot = name.indexOf(".");
  return dot < 0 ? [name, "*"] : [name.slice(0, dot), name.slice(dot + 1)];
}

/** A `property` is filed under its own name. A service's settings win over `[defaults]`. */
function readSettings(file: string, text: string): Map<string, Setting> {
  const sections = new Map([["defaults", new Map<string, Setting>()]]);
  let section = "defaults";
  // Line by line, since keys repeat and errors need their line.
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const origin = `${file}:${index + 1}`;
    for (const [written, value] of Object.entries(ini.parse(line.trim()))) {
      if (typeof value === "object" && value !== null && line.trim().startsWith("[")) {
        section = written.toLowerCase() === "defaults" ? "defaults" : line.trim();
        if (!sections.has(section)) sections.set(section, new Map());
        continue;
      }
      if (!line.includes("=") || !/^[\w.-]+$/.test(written)) {
        throw configError(
          origin,
          "this line is not a setting of flysync.ini.",
          "Write key=value, or start a remark with #.",
        );
      }
      const name = written
        .toLowerCase()
        .replace(/^(?:--)?(?:repl-)?/, "")
        .replace(/^svc-\w+-filter$/, "$&s");
      const [key, ...rest] = name === "property" ? String(value).split("=") : [name, String(value)];
      const setting = { value: rest.join("=").trim(), origin };
      const earlier = sections.get(section)?.get(key.trim());
      if (earlier && earlier.value !== setting.value) {
        throw configError(origin, `${key.trim()} is also set at ${earlier.origin}.`, "Keep one.");
      }
      sections.get(section)?.set(key.trim(), setting);
    }
  }
  const filtering = [...sections].filter(
    ([name, settings]) => name !== "defaults" && [...settings.keys()].some((key) => key.includes("filter")),
  );
  if (filtering.length > 1) {
    throw configError(
      file,
      `the services ${filtering.map(([name]) => name).join(" and ")} each have filters, and a config is one pipeline.`,
      "Import a copy that has one service.",
    );
  }
  const settings = new Map([...sections.values()].flatMap((each) => [...each]));
  if (settings.size === 0) throw configError(file, "the file has no settings.", "Name another file.");
  return settings;
}

/** The filters that are switched on, in the order in which they run, each with its origin. */
function activeFilters(draft: Draft, settings: Map<string, Setting>): Map<string, string> {
  const filters = new Map<string, string>();
  for (const { value, origin } of STAGES.flatMap((stage) => settings.get(stage) ?? [])) {
    for (const filter of commaList(value)) {
      // Skip rules find their names in any case.
      const renamer = ["rename", "casetransform"].find(
        (earlier) =>
          filters.has(earlier) &&
          filter !== "casetransform" &&
          !(earlier === "casetransform" && filter === "skipeventbyvalue"),
      );
      if (!PROPERTIES.has(filter)) {
        draft.refuse(origin, `the filter ${filter}`, `rowsift imports ${[...PROPERTIES.keys()].join(", ")}`);
      } else if (renamer) {
        draft.refuse(
          origin,
          `${filter} after ${renamer}`,
          "its rules use the new names, and rowsift's use the source's",
        );
      }
      filters.set(filter, origin);
    }
  }
  return filters;
}

/** Refuses or notes each setting that the importers do not read. */
function accountFor(draft: Draft, settings: Map<string, Setting>, filters: Map<string, string>): void {
  const deployment: string[] = [];
  for (const [key, { origin }] of settings) {
    const [, filter, property] = /^replicator\.filter\.([^.]+)\.(.+)$/.exec(key) ?? [];
    if (DEPLOYMENT.test(key)) deployment.push(key);
    else if (PROPERTIES.get(filter)?.includes(property)) {
      if (!filters.has(filter)) draft.notes.push(`${key} is left out: no stage lists the filter ${filter}.`);
    } else if (!STAGES.includes(key)) draft.refuse(origin, key, "rowsift has no such setting");
  }
  if (deployment.length > 0) {
    draft.notes.push(`The two URLs take the place of FlySync's own set-up: ${deployment.join(", ")}.`);
  }
}

import { RE2JS } from "re2js";
import { globToRegex, regexPattern } from "../../filter/patterns.ts";
import type { TableOptions } from "../schema.ts";
import { type Draft, namePart } from "./draft.ts";

/** A schema and a table. In `replicate` each is a glob; in the other filters a name or `*`. */
export type Reach = [schema: string, table: string];

const isGlob = (part: string) => /[*?]/.test(part);
const regexOf = (reach: Reach) => reach.map(globToRegex).join("\\.");

/** Spells a reach as a key of `tables`. */
export function keyOf(reach: Reach): string {
  if (reach.some((part) => isGlob(part) && /[."/]/.test(part))) return `/${regexOf(reach)}/`;
  return reach.map((part) => (isGlob(part) ? part : namePart(part))).join(".");
}

/**
 * The tables that FlySync replicates. Its other filters select nothing, but an entry of `tables`
 * does, so each of their rules is narrowed to these tables.
 */
export class Scope {
  private readonly selected: { reach: Reach; parts: { matches(name: string): boolean }[] }[];

  constructor(
    private readonly draft: Draft,
    selected: Reach[],
    origin: string,
  ) {
    this.selected = selected.map((reach) => ({
      reach,
      parts: reach.map((part) => regexPattern(globToRegex(part), origin)),
    }));
    for (const reach of selected) draft.add(keyOf(reach));
  }

  /** Later options win over earlier ones. With `mayBeAbsent`, a table that is named need not exist. */
  apply(rule: Reach, options: TableOptions, mayBeAbsent = false): void {
    const { draft } = this;
    if (rule.every((part) => part === "*")) {
      draft.addDefaults(options);
      return;
    }
    const reached = this.selected
      .filter(({ parts }) => rule.every((name, place) => name === "*" || parts[place].matches(name)))
      .map(({ reach }) => reach.map((glob, place) => (rule[place] === "*" ? glob : rule[place])) as Reach);
    if (reached.length === 0) {
      if (!mayBeAbsent)
        draft.notes.push(`A rule for ${rule.join(".")} is left out: no such table is replicated.`);
      return;
    }
    if (!rule.includes("*") && !mayBeAbsent) {
      draft.add(rule.map(namePart).join("."), options);
      return;
    }
    let regex = [...new Set(reached.map(regexOf))].join("|");
    if (!rule.includes("*")) regex = RE2JS.quote(rule.join("."));
    let key = reached.length === 1 && reached[0].some(isGlob) ? keyOf(reached[0]) : `/${regex}/`;
    while (this.wouldBeOverridden(key, options)) {
      key = `/${regex}/`;
      regex = `(${regex})`;
    }
    draft.add(key, options);
  }

  /** Among patterns the later entry wins, so options cannot join an entry that others follow. */
  private wouldBeOverridden(key: string, options: TableOptions): boolean {
    const entries = [...this.draft.tables];
    const place = entries.findIndex(([written]) => written === key);
    const contested = Object.keys(options).filter((name) => name !== "columns");
    return (
      place >= 0 && entries.slice(place + 1).some(([, later]) => contested.some((name) => name in later))
    );
  }
}

import { RowsiftError } from "../model/errors.ts";
import type { Source } from "../model/source.ts";
import type { AppliedRules } from "../model/state.ts";
import { type Table, type TableName, tableId } from "../model/table.ts";
import { type Layer, namedColumns } from "./columns/choose.ts";
import { probeSkipRule, type SkipRule } from "./kfs/index.ts";
import type { PlanContext, Rules, TablePlan } from "./plan.ts";
import { type Entry, type RuleSet, ruleError, suggestion } from "./rule-set.ts";
import { planTable } from "./table-plan.ts";
import { Masks } from "./values/masks.ts";

export class ConfiguredRules implements Rules {
  private readonly masks: Masks;
  /** Skip rules that spell some table's name exactly, and so reach none that differs only in case. */
  private readonly exactSkipRules = new Set<SkipRule>();

  constructor(private readonly set: RuleSet) {
    this.masks = new Masks(set.maskKey);
  }

  selects(name: TableName, defaultSchema: string): boolean {
    const matches = ({ pattern }: RuleSet["excluded"][number]) => pattern.matches(name, defaultSchema);
    return this.set.tables.some(matches) && !this.set.excluded.some(matches);
  }

  names(name: TableName, defaultSchema: string): boolean {
    return (
      this.set.tables.some(({ pattern }) => pattern.exact && pattern.matches(name, defaultSchema)) &&
      this.selects(name, defaultSchema)
    );
  }

  checkNames(known: TableName[], defaultSchema: string): void {
    const ids = known.map(tableId);
    const present = new Set(ids);
    const unknown = (origin: string, id: string) =>
      new RowsiftError({
        code: "UNKNOWN_TABLE",
        cause: `${origin}: the source has no table ${id}.`,
        remedy: suggestion(id, ids, "Correct the name, or remove the rule."),
        usage: true,
      });
    const { tables, excluded, columnFilter, skipRules } = this.set;
    // First, so that it is known also when another name turns out to be wrong.
    this.exactSkipRules.clear();
    const spelt = new Set(known.flatMap((name) => spellings(name, defaultSchema)));
    for (const rule of skipRules) if (spelt.has(rule.table)) this.exactSkipRules.add(rule);

    for (const { pattern, origin } of [...tables, ...excluded, ...columnFilter]) {
      const id =
        pattern.exact && tableId({ ...pattern.exact, schema: pattern.exact.schema ?? defaultSchema });
      if (id && !present.has(id)) throw unknown(origin, id);
    }
    for (const rule of skipRules.filter((each) => !this.exactSkipRules.has(each))) {
      const reached = known.filter((name) => this.reaches(rule, name, defaultSchema));
      if (reached.length === 0) throw unknown(rule.origin, rule.table);
      if (reached.length > 1) {
        throw new RowsiftError({
          code: "AMBIGUOUS_TABLE",
          cause: `${rule.origin}: ${rule.table} could mean ${reached.map(tableId).join(" or ")}.`,
          remedy: "Spell the name in the table's own case.",
          usage: true,
        });
      }
    }
  }

  checkColumns(tables: Table[], defaultSchema: string): void {
    const { defaults, tables: entries, columnFilter } = this.set;
    for (const { pattern, columns } of [defaults, ...entries, ...columnFilter]) {
      const named = namedColumns(columns);
      if (pattern?.exact || named.length === 0) continue;
      const covered = tables.filter((table) => pattern?.matches(table, defaultSchema) ?? true);
      const known = new Set(covered.flatMap((table) => table.columns.map(({ name }) => name)));
      const stray = named.find(({ name }) => !known.has(name));
      if (stray && covered.length > 0) {
        throw new RowsiftError({
          code: "UNKNOWN_COLUMN",
          cause: `${stray.origin}: none of the tables that this rule covers has a column "${stray.name}".`,
          remedy: suggestion(stray.name, [...known], "Correct the name, or remove the rule."),
          usage: true,
        });
      }
    }
  }

  plan(table: Table, context: PlanContext, earlier?: AppliedRules): TablePlan {
    const { defaultSchema } = context.catalogue;
    const { defaults, tables, columnFilter, requireFilter, identifiers, metadata } = this.set;
    const entries: Entry[] = [defaults, ...bySpecificity(tables, table, defaultSchema)];
    const filters = [
      ...entries.flatMap(({ where }) => where ?? []),
      ...this.skipRules(table, defaultSchema).map(({ condition }) => condition),
    ];
    if (requireFilter && filters.length === 0) {
      throw ruleError(
        table.id,
        "FILTER_REQUIRED",
        `${entries.at(-1)?.origin}: ${table.id} has no filter, and require_filter is set.`,
        'Give it a "where", or where: "true" to copy all its rows.',
      );
    }
    const layer = ({ columns, pattern }: Pick<Entry, "columns" | "pattern">): Layer => ({
      rules: columns,
      shared: !pattern?.exact,
    });
    // Openflow does not combine the entries that match a table.
    const openflow = bySpecificity(columnFilter, table, defaultSchema).slice(-1);
    const rules = {
      conditions: filters.filter((filter) => filter !== "all"),
      layers: [...openflow.map((entry) => ({ ...layer(entry), keepsKeys: true })), ...entries.map(layer)],
      settings: Object.fromEntries(
        entries
          .flatMap(({ settings }) => Object.entries(settings))
          .filter(([, value]) => value !== undefined),
      ),
      masks: this.masks,
      identifiers,
      metadata,
    };
    return planTable(table, rules, context, earlier);
  }

  async probe(table: Table, context: PlanContext, source: Pick<Source, "count">): Promise<void> {
    for (const rule of this.skipRules(table, context.catalogue.defaultSchema)) {
      await probeSkipRule(rule, table, context, source);
    }
  }

  private skipRules(name: TableName, defaultSchema: string): SkipRule[] {
    return this.set.skipRules.filter((rule) => this.reaches(rule, name, defaultSchema));
  }

  private reaches(rule: SkipRule, name: TableName, defaultSchema: string): boolean {
    const fold = (text: string) => (this.exactSkipRules.has(rule) ? text : text.toLowerCase());
    return spellings(name, defaultSchema).some((spelling) => fold(spelling) === fold(rule.table));
  }
}

function spellings({ schema, name }: TableName, defaultSchema: string): string[] {
  return schema === defaultSchema ? [`${schema}.${name}`, name] : [`${schema}.${name}`];
}

/** The entries that match, patterns before exact names, and otherwise as they were written. */
function bySpecificity<Rule extends RuleSet["excluded"][number]>(
  rules: Rule[],
  name: TableName,
  defaultSchema: string,
): Rule[] {
  const matching = rules.filter(({ pattern }) => pattern.matches(name, defaultSchema));
  return [
    ...matching.filter(({ pattern }) => !pattern.exact),
    ...matching.filter(({ pattern }) => pattern.exact),
  ];
}

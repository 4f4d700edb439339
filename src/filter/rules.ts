import { RowsiftError } from "../model/errors.ts";
import type { Source } from "../model/source.ts";
import type { AppliedRules } from "../model/state.ts";
import { type Table, type TableName, tableId } from "../model/table.ts";
import { type Layer, namedColumns } from "./columns/choose.ts";
import { probeSkipRule, type SkipRule } from "./kfs/index.ts";
import { grouped, PatternIndex } from "./patterns.ts";
import type { PlanContext, Rules, TablePlan } from "./plan.ts";
import { type ColumnFilterEntry, type Entry, type RuleSet, ruleError, suggestion } from "./rule-set.ts";
import { planTable } from "./table-plan.ts";
import { Masks } from "./values/masks.ts";

export class ConfiguredRules implements Rules {
  private readonly masks: Masks;
  private readonly tables: PatternIndex<RuleSet["tables"][number]>;
  private readonly excluded: PatternIndex<RuleSet["excluded"][number]>;
  private readonly columnFilter: PatternIndex<ColumnFilterEntry>;
  private readonly skipRulesByName: Map<string, SkipRule[]>;

  constructor(private readonly set: RuleSet) {
    this.masks = new Masks(set.maskKey);
    this.tables = new PatternIndex(set.tables);
    this.excluded = new PatternIndex(set.excluded);
    this.columnFilter = new PatternIndex(set.columnFilter);
    this.skipRulesByName = grouped(set.skipRules, ({ table }) => [table.toLowerCase()]);
  }

  selects(name: TableName, defaultSchema: string): boolean {
    return (
      this.tables.matching(name, defaultSchema).length > 0 &&
      this.excluded.matching(name, defaultSchema).length === 0
    );
  }

  names(name: TableName, defaultSchema: string): boolean {
    return (
      this.tables.matching(name, defaultSchema).some(({ pattern }) => pattern.exact) &&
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
    for (const { pattern, origin } of [...tables, ...excluded, ...columnFilter]) {
      const id =
        pattern.exact && tableId({ ...pattern.exact, schema: pattern.exact.schema ?? defaultSchema });
      if (id && !present.has(id)) throw unknown(origin, id);
    }
    const alike = grouped(known, (name) => foldedSpellings(name, defaultSchema));
    for (const rule of skipRules) {
      const reached = reachedBy(rule, alike.get(rule.table.toLowerCase()) ?? [], defaultSchema);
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
    const { defaults, requireFilter, identifiers, metadata } = this.set;
    const entries: Entry[] = [defaults, ...this.tables.matching(table, defaultSchema)];
    const filters = [
      ...entries.flatMap(({ where }) => where ?? []),
      ...this.skipRules(table, context).map(({ condition }) => condition),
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
    const openflow = this.columnFilter.matching(table, defaultSchema).slice(-1);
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
    for (const rule of this.skipRules(table, context)) {
      await probeSkipRule(rule, table, context, source);
    }
  }

  private skipRules(table: Table, { catalogue: { names = [], defaultSchema } }: PlanContext): SkipRule[] {
    const folded = foldedSpellings(table, defaultSchema);
    const rules = folded.flatMap((spelling) => this.skipRulesByName.get(spelling) ?? []);
    if (rules.length === 0) return [];
    const lowerName = table.name.toLowerCase();
    const rivals = names.filter(({ name }) => name.toLowerCase() === lowerName);
    return rules.filter((rule) => reachedBy(rule, [table, ...rivals], defaultSchema).includes(table));
  }
}

function spellings({ schema, name }: TableName, defaultSchema: string): string[] {
  return schema === defaultSchema ? [`${schema}.${name}`, name] : [`${schema}.${name}`];
}

function foldedSpellings(name: TableName, defaultSchema: string): string[] {
  return spellings(name, defaultSchema).map((spelling) => spelling.toLowerCase());
}

/** The table that a skip rule spells exactly, or else those that it names in any case. */
function reachedBy({ table }: SkipRule, known: TableName[], defaultSchema: string): TableName[] {
  const exact = known.filter((name) => spellings(name, defaultSchema).includes(table));
  if (exact.length > 0) return exact;
  return known.filter((name) => foldedSpellings(name, defaultSchema).includes(table.toLowerCase()));
}

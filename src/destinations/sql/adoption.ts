import { RowsiftError } from "../../model/errors.ts";
import { type Target, tableId } from "../../model/table.ts";
import { fold } from "./apply.ts";
import type { Dialect, SqlSession } from "./dialect.ts";
import { JOURNAL_COLUMNS, type Layout, samePlace } from "./layout.ts";

/** What stands at the target's place, and so how a load takes it over. Throws if it must not. */
export async function findOccupant(
  dialect: Dialect,
  session: SqlSession | undefined,
  target: Target,
  layout: Layout | undefined,
): Promise<"none" | "ours" | "adopt" | "replace"> {
  const refusal = (code: string, cause: string, remedy: string) =>
    new RowsiftError({ code, scope: { table: target.id }, cause, remedy });
  const names = new Set(JOURNAL_COLUMNS.map(({ name }) => fold(name)));
  for (const name of [...target.columns.map((column) => column.name), ...Object.values(target.metadata)]) {
    if (name === undefined) continue;
    if (names.has(fold(name))) {
      throw refusal(
        "COLUMN_NAME_CLASH",
        `The destination cannot tell column ${name} of ${target.id} from another of that name.`,
        `Give it another name with "rename".`,
      );
    }
    names.add(fold(name));
  }

  const existing = await session?.describe(target);
  if (!session || !existing) return "none";
  if (samePlace(layout?.live, target)) return "ours";
  if (target.ifExists === "replace") return "replace";
  const place = tableId(target);
  if (
    target.ifExists === "fail" &&
    (await session.rows(`select 1 from ${dialect.quoteTable(target)} limit 1`)).length > 0
  ) {
    throw refusal(
      "TABLE_EXISTS",
      `The destination already has ${place}, with rows that this pipeline did not write.`,
      `Set if_exists to adopt or replace, or choose another name with "as".`,
    );
  }
  for (const [column, { name, type }] of target.columns.entries()) {
    const role = { key: target.key.includes(column) };
    const found = existing.find((each) => fold(each.name) === fold(name));
    if (found && dialect.fits(found, type, role)) continue;
    throw refusal(
      "TABLE_DOES_NOT_FIT",
      found
        ? `Column ${name} of ${place} in the destination is ${found.type}, which cannot keep every value as it is.`
        : `${place} in the destination has no column ${name}.`,
      `Make it ${dialect.store(type, role).name}, exclude the column, or set if_exists: replace.`,
    );
  }
  return "adopt";
}

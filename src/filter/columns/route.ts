import { RowsiftError } from "../../model/errors.ts";
import type { Table } from "../../model/table.ts";
import type { LogicalType, Storage } from "../../model/types.ts";
import type { Mask, PlanContext } from "../plan.ts";
import { type Named, ruleError } from "../rule-set.ts";
import { conversion, isLossless } from "../values/convert.ts";
import type { Route } from "../values/deliver.ts";
import { type Masks, maskedType } from "../values/masks.ts";

export interface ColumnWishes {
  source: number;
  isKey: boolean;
  mask?: Mask;
  override?: Named & { type: LogicalType };
  nullsMisfits: boolean;
}

/** A value is masked, then takes the user's type, then the form in which the destination keeps that. */
export function routeColumn(
  table: Table,
  { source, isKey, mask, override, nullsMisfits }: ColumnWishes,
  destination: PlanContext["destination"],
  masks: Masks,
): { route: Route; storage: Storage } {
  const column = table.columns[source];
  const masked = maskedType(mask, column.type);
  const wanted = override?.type ?? masked;
  const storage = destination.store(wanted, { key: isKey });
  if (mask === "nullify") return { route: { source, nullify: true }, storage };

  const toWanted = conversion(masked, wanted);
  if (override && (!toWanted || (isKey && !isLossless(masked, wanted)))) {
    const subject = `${override.origin}: column "${column.name}" of ${table.id}`;
    throw ruleError(
      table.id,
      "TYPE_NOT_CONVERTIBLE",
      toWanted
        ? `${subject} is part of the key, and the new type cannot hold every ${column.sourceType}.`
        : `${subject} is ${column.sourceType}, which cannot become ${wanted.kind}.`,
      "Choose another type. Text holds any value.",
    );
  }

  let rewrite: Route["rewrite"] = mask && masks.replacer(mask);
  const toJson = wanted.kind === "array" && storage.type.kind === "json";
  for (const convert of [toWanted, toJson && conversion(wanted, storage.type)]) {
    if (typeof convert !== "function") continue;
    const read = rewrite ?? ((bytes, start, end) => bytes.toString("utf8", start, end));
    rewrite = (bytes, start, end) => {
      const text = read(bytes, start, end);
      return text === undefined ? undefined : convert(text);
    };
  }

  const refuse = () =>
    new RowsiftError({
      code: "UNREPRESENTABLE",
      scope: { table: table.id },
      cause: `Column "${column.name}" of ${table.id} has a value that ${storage.name} cannot hold exactly.`,
      remedy: `Give the column another type under "types", such as text${isKey ? "" : ', or set unrepresentable: "null"'}.`,
    });
  const route = {
    source,
    rewrite,
    holds: storage.holds,
    refuse: nullsMisfits && !isKey ? undefined : refuse,
  };
  return { route, storage };
}

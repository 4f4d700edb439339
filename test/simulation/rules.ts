import { createHmac } from "node:crypto";
import { configOf } from "../../src/config/load.ts";
import type { Rules } from "../../src/filter/plan.ts";
import { Masks } from "../../src/filter/values/masks.ts";
import type { Config, TableRules } from "./history.ts";

const MASK_KEY = "a key for simulations only";

// The digest of a mask's key is slow on purpose, and every config here has the same key.
const digest = Masks.prototype.digest.bind(new Masks(MASK_KEY));
Masks.prototype.digest = digest;

const hashes = new Map<string, string>();

export function hashed(value: string): string {
  let hash = hashes.get(value);
  if (!hash) {
    hash = createHmac("sha256", MASK_KEY).update(value).digest("hex");
    hashes.set(value, hash);
  }
  return hash;
}

/** The real rules, from a config as a user would write it. */
export function rulesOf(config: Config): Rules {
  const entry = ({ filter, secret, hashedKey, deletes }: TableRules) => ({
    ...(filter && {
      where: filter.columns.map((column) => `${column} in ('${filter.values.join("', '")}')`).join(" or "),
    }),
    ...(secret === "exclude" && { columns: { exclude: ["secret"] } }),
    mask: { ...(secret === "redact" && { secret }), ...(hashedKey && { id: "hash" }) },
    ...(deletes === "ignored" ? { operations: ["insert", "update"] } : { deletes }),
    new_columns: "add",
  });
  const tables = Object.entries(config).flatMap(([name, rules]) => (rules ? [[name, entry(rules)]] : []));
  const settings = {
    source: "postgres://app@db/shop",
    destination: "duckdb:copy.duckdb",
    mask_key: MASK_KEY,
    tables: Object.fromEntries(tables),
  };
  return configOf(settings, "/", () => "rowsift.yaml").rules;
}

import { createHash } from "node:crypto";

/** Text that starts with `label` and does not compress, so that a database stores it out of line. */
export function largeText(label: string): string {
  return `${label}:${createHash("shake256", { outputLength: 3000 }).update(label).digest("hex")}`;
}

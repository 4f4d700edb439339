import type { Rowsift } from "../support/rowsift.ts";

export function monitorUrl(rowsift: Rowsift): string {
  return rowsift.logs.find(({ msg }) => msg === "dashboard").url;
}

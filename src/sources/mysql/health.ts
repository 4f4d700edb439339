import { type Finding, findingOf } from "../../model/finding.ts";
import type { Backlog, Position } from "../../model/source.ts";
import { checkReach, placeOf } from "./position.ts";
import type { Server } from "./server.ts";

export async function preflight(server: Server, position: Position | undefined): Promise<Finding[]> {
  if (!position) return [];
  return [await findingOf("the binary log reaches the checkpoint", () => checkReach(server, position))];
}

/** The binary log expires by the clock, so nothing holds it. */
export async function backlog(server: Server, position: Position | undefined): Promise<Backlog> {
  const place = position && (await placeOf(server, position));
  // After a failover, the offset is in another server's files.
  if (!place || place.server !== (await server.facts()).identity) return { slots: [] };
  const files = await server.rows("SHOW BINARY LOGS");
  const first = files.findIndex(([name]) => name === place.file);
  const size = files.slice(first).reduce((sum, [, bytes]) => sum + Number(bytes), 0);
  return { bytes: first < 0 ? undefined : Math.max(0, size - place.offset), slots: [] };
}

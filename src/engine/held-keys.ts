import type { Batch } from "../model/batch.ts";
import type { Target } from "../model/table.ts";
import { RowHasher } from "../sift/hash.ts";
import { KeySet } from "../sift/key-set.ts";
import type { Context } from "./context.ts";

export function addKeys(keys: KeySet, hasher: RowHasher, batch: Batch): void {
  const hashOf = hasher.hashAll(batch);
  for (let row = 0; row < batch.rows; row++) keys.add(hashOf(row));
}

/** Reads back which keys the destination holds. */
export function readHeldKeys({ outbox }: Context, target: Target): Promise<KeySet> {
  return outbox.exclusively(async (destination) => {
    const held = new KeySet();
    const hasher = RowHasher.ofKeys(target);
    for await (const batch of destination.scan(target.id, target.key)) addKeys(held, hasher, batch);
    return held;
  });
}

import { distance } from "fastest-levenshtein";

/** No database has longer names, and the distance costs the product of two lengths. */
const COMPARED_LENGTH = 256;

const comparable = (name: string) => name.slice(0, COMPARED_LENGTH).toLowerCase();

/** The known name that takes the fewest edits to reach, ignoring case. Absent only if none is known. */
export function nearest(name: string, known: Iterable<string>): string | undefined {
  const wanted = comparable(name);
  let best: string | undefined;
  let fewest = Number.POSITIVE_INFINITY;
  for (const candidate of known) {
    const edits = distance(wanted, comparable(candidate));
    if (edits < fewest) [best, fewest] = [candidate, edits];
  }
  return best;
}

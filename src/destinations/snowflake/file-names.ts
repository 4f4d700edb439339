/**
 * A staged file is named `KIND-TERM-FROM-TO`. A term is one claim: its epoch, then a count of the
 * claims under that epoch. Numbers are padded, so that names of one kind sort by age.
 *
 * - `claim` announces a term, and so fences all earlier ones.
 * - `rows` is the data of append FROM. TO tells its tables apart.
 * - `append` is the manifest that commits the appends FROM to TO.
 * - `state` is a copy of the state tables, for readers that must not wake the warehouse.
 */
export type Kind = "claim" | "rows" | "append" | "state";

export interface FileName {
  name: string;
  kind: Kind;
  term: string;
  from: number;
  to: number;
}

const pad = (number: number, digits: number) => String(number).padStart(digits, "0");

export function fileName(kind: Kind, term: string, from = 0, to = 0): string {
  return `${kind}-${term}-${pad(from, 12)}-${pad(to, 12)}.${kind === "rows" ? "parquet" : "json"}`;
}

export function parseNames(names: string[], wanted?: Kind): FileName[] {
  return names.flatMap((name) => {
    const [, kind, term, from, to] =
      /^(claim|rows|append|state)-(\d+_\d+)-(\d+)-(\d+)\.\w+$/.exec(name) ?? [];
    if (!kind || (wanted && kind !== wanted)) return [];
    return [{ name, kind: kind as Kind, term, from: Number(from), to: Number(to) }];
  });
}

export function nextTerm(epoch: number, claims: FileName[]): string {
  const prefix = `${pad(epoch, 9)}_`;
  const last = claims.findLast(({ term }) => term.startsWith(prefix));
  return prefix + pad(Number(last?.term.slice(prefix.length) ?? 0) + 1, 9);
}

/**
 * The manifests that follow append `after` without a gap. A claim lands what it finds before it
 * writes its first `state`, so what an earlier term has beyond that was never acknowledged.
 */
export function chainAfter(after: number, names: string[]): FileName[] {
  const manifests = parseNames(names, "append").filter(({ to }) => to > after);
  const term = manifests.at(-1)?.term;
  if (!term || parseNames(names, "state").some((state) => state.term > term)) return [];
  // Of two with the same start, the later has taken the other's place.
  const byStart = new Map(manifests.filter((each) => each.term === term).map((each) => [each.from, each]));
  const chain: FileName[] = [];
  for (let next = byStart.get(after + 1); next; next = byStart.get(next.to + 1)) chain.push(next);
  return chain;
}

/** A row as tests spell it: every value is text. */
export type Row = (string | null)[];

const natural = new Intl.Collator("en", { numeric: true });

/** One order for every database: 2 before 10, and NULL last. */
export function sorted<R extends readonly (string | null | undefined)[]>(rows: R[]): R[] {
  return rows.toSorted((left, right) => {
    const column = left.findIndex((value, index) => value !== right[index]);
    if (column < 0) return 0;
    const [a, b] = [left[column], right[column]];
    if (a == null || b == null) return a == null ? 1 : -1;
    return natural.compare(a, b) || (a < b ? -1 : 1);
  });
}

/** `npm test` runs each case small. `npm run soak` sets ROWSIFT_SOAK=1, for the full sizes. */
const SOAK = process.env.ROWSIFT_SOAK === "1";

export function sized<T>(light: T, full: T): T {
  return SOAK ? full : light;
}

export const TIME_LIMIT = { timeout: sized(120_000, 1_800_000) };

/** Prints a figure for docs/guarantees.md. */
export function report(figure: string): void {
  if (SOAK) console.log(figure);
}

/** The shortest text that reads back as the same float, spelled as PostgreSQL spells it. */
export function floatText(value: number, bits: 32 | 64): string {
  if (value === 0) return Object.is(value, -0) ? "-0" : "0";
  let shortest = value;
  // A shorter spelling of a normal float is its six-digit one without the trailing zeros.
  for (let digits = Math.abs(value) < 1.2e-38 ? 1 : 6; bits === 32 && digits <= 9; digits++) {
    shortest = Number(value.toPrecision(digits));
    if (Math.fround(shortest) === value) break;
  }
  const size = Math.abs(shortest);
  if (size >= 1e-4 && size < (bits === 32 ? 1e6 : 1e15)) return String(shortest);
  return shortest.toExponential().replace(/e([+-])(\d)$/, (_, sign, digit) => `e${sign}0${digit}`);
}

import { writeFileSync } from "node:fs";
import { RowsiftError, toRowsiftError } from "../model/errors.ts";

/** A name from a database must not be able to move the cursor or recolour a terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) =>
    JSON.stringify(control)
      .slice(1, -1)
      .replace(/^\p{Cc}$/u, "?"),
  );
}

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, 2));
}

/** Numbers line up on the right, and text on the left. */
export function printTable(header: string[], rows: (string | number | undefined)[][], indent = ""): void {
  const lines = [header, ...rows].map((row) =>
    row.map((cell) => (typeof cell === "number" ? cell.toLocaleString("en") : printable(cell ?? ""))),
  );
  const widths = header.map((_, column) =>
    lines.reduce((widest, line) => Math.max(widest, line[column].length), 0),
  );
  const numeric = header.map((_, column) => rows.some((row) => typeof row[column] === "number"));
  const pad = (cell: string, column: number) =>
    numeric[column] ? cell.padStart(widths[column]) : cell.padEnd(widths[column]);
  print(lines.map((line) => indent + line.map(pad).join("  ").trimEnd()).join("\n"));
}

export function save(file: string, text: string): void {
  try {
    writeFileSync(file, text);
  } catch (error) {
    throw new RowsiftError({
      code: "FILE_UNWRITABLE",
      cause: `${file} cannot be written (${(error as NodeJS.ErrnoException).code}).`,
      remedy: "Name a file in a folder that you can write to.",
      usage: true,
    });
  }
}

/** Reports an error as one message, and returns the exit status. */
export function reportError(thrown: unknown, json: boolean | undefined): number {
  if (process.env.ROWSIFT_DEBUG) console.error(thrown);
  const error = toRowsiftError(thrown);
  const lines = (text: string) => text.split("\n").map(printable).join("\n");
  process.stderr.write(
    json
      ? `${JSON.stringify({ error })}\n`
      : `rowsift: ${lines(error.cause)} (${error.code})\n${lines(error.remedy)}\n`,
  );
  return error.usage ? 2 : 1;
}

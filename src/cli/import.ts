import { importSettings } from "../config/import/index.ts";

export async function importCommand(
  file: string,
  options: { json?: boolean; encoding?: string; home?: string },
): Promise<number> {
  const { config, notes, yaml } = importSettings(file, options);
  process.stdout.write(options.json ? `${JSON.stringify({ config, notes })}\n` : yaml);
  return 0;
}

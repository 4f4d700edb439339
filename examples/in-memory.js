// Keeps a table's matching rows in memory, and shows them again each time that you press Enter.
import { createInterface } from "node:readline";
import { startPipeline } from "rowsift";
import { MemoryDestination } from "./memory-destination.js";

const [source, table, where] = process.argv.slice(2);
if (!table) {
  console.error("Usage: node examples/in-memory.js SOURCE_URL TABLE [FILTER]");
  process.exit(2);
}

const memory = new MemoryDestination();
const pipeline = await startPipeline({ source, destination: () => memory, tables: { [table]: { where } } });

async function show() {
  await pipeline.catchUp();
  for (const { id, error } of (await pipeline.status()).tables) {
    if (error) console.error(error.cause, error.remedy);
    else console.table(memory.rows(id));
  }
  console.log("Press Enter to look again, or Ctrl-D to end.");
}

try {
  await show();
  for await (const _ of createInterface({ input: process.stdin, output: process.stdout })) await show();
} finally {
  // The copy ends with this process, so the source need keep no log for it.
  await pipeline.teardown();
}

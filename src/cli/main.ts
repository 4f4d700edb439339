#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError, InvalidArgumentError } from "commander";
import { printJson, reportError } from "./output.ts";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };

const program = new Command("rowsift")
  .description("Keeps a filtered copy of a database's tables up to date in another database.")
  .version(version)
  .showSuggestionAfterError()
  .showHelpAfterError("Add --help to see the usage.")
  .addHelpText(
    "after",
    `
To begin:
  rowsift init postgres://app@db/shop   # then add filters to rowsift.yaml
  rowsift check
  rowsift run

Exit status: 0 all is well; 1 a table or a check failed, or rows differ;
2 wrong usage or config.`,
  )
  .configureHelp({
    subcommandTerm: (command) =>
      `${command.name()} ${command.usage().replace("[options]", "").trim()}`.trim(),
  })
  .exitOverride();

/** A verb's code is loaded only when it is used, so that help comes at once. */
function verb(usage: string, description: string, parent = program): Command {
  return parent
    .command(usage)
    .description(description)
    .option("-c, --config <file>", "the config file (default: rowsift.yaml)")
    .option("--json", "print the result as JSON");
}

function pipelineVerb(usage: string, description: string, parent = program): Command {
  return verb(usage, description, parent)
    .optionsGroup("Instead of a config file:")
    .option("--from <url>", "the source")
    .option("--to <url>", "the destination")
    .option("--table <name>", "a table, glob or /regex/; may be repeated", collect)
    .option("--where <filter>", "the rows to keep, in every table")
    .optionsGroup("Options:");
}

function collect(name: string, names: string[] = []): string[] {
  return [...names, name];
}

function port(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError("Give a port from 0 to 65535.");
}

let status = 0;
const exitWith = async (result: Promise<number>) => {
  status = await result;
};

verb("init <source-url>", "write a config from the source's tables")
  .option("--to <url>", "the destination (default: a DuckDB file)")
  .option("--table <name>", "only this table, glob or /regex/; may be repeated", collect)
  .option("--force", "replace the file if it exists")
  .addHelpText(
    "after",
    "\nExample:\n  rowsift init postgres://app:secret@localhost/shop   # the password stays out of the file",
  )
  .action(async (url, options) => exitWith((await import("./init.ts")).initCommand(url, options)));
pipelineVerb("check", "test settings, grants, keys and filters; changes nothing")
  .option("--sql", "print the script with which an owner mends what failed")
  .action(async (options) => exitWith((await import("./check.ts")).checkCommand(options)));
pipelineVerb("plan", "show what run would do; changes nothing").action(async (options) =>
  exitWith((await import("./plan.ts")).planCommand(options)),
);
pipelineVerb("run", "load the tables, then stream their changes until stopped")
  .option("--once", "catch up, merge and exit")
  .option("--monitor <port>", "serve the dashboard, /metrics and /healthz on this port", port)
  .action(async (options) => exitWith((await import("./run.ts")).runCommand(options)));
pipelineVerb("status", "show each table's state, the lag, and the log retained").action(async (options) =>
  exitWith((await import("./status.ts")).statusCommand(options)),
);
pipelineVerb("wait", "wait until the running pipeline has merged all that is committed now").action(
  async (options) => exitWith((await import("./wait.ts")).waitCommand(options)),
);
pipelineVerb("verify [tables...]", "compare the filtered source with the copy")
  .option("--repair", "mend the rows that differ")
  .option("--report <file>", "write the position, filters, masks, counts and digests as JSON")
  .action(async (tables, options) => exitWith((await import("./verify.ts")).verifyCommand(tables, options)));
pipelineVerb("resync [tables...]", "load these tables again, or all of them").action(
  async (tables, options) => exitWith((await import("./resync.ts")).resyncCommand(tables, options)),
);
pipelineVerb("query <sql>", "read the destination, also while run holds it").action(async (sql, options) =>
  exitWith((await import("./query.ts")).queryCommand(sql, options)),
);
const journal = program.command("journal").description("show or prune the journals of changes");
pipelineVerb("list", "show each journal, with its rows and how many await a merge", journal).action(
  async (options) => exitWith((await import("./journal.ts")).journalCommand("list", options)),
);
pipelineVerb("prune", "drop the journals of removed tables and old generations", journal)
  .option("--dry-run", "only say what would be dropped")
  .action(async (options) => exitWith((await import("./journal.ts")).journalCommand("prune", options)));
verb("import <file>", "print the config that equals a flysync.ini, Openflow parameters or a DTS object list")
  .option("--encoding <name>", "the files' encoding (default: utf-8)")
  .option("--home <folder>", "the folder that replicator.home.dir stands for")
  .action(async (file, options) => exitWith((await import("./import.ts")).importCommand(file, options)));
pipelineVerb("teardown", "drop what rowsift made on the source; the copy stays")
  .option("--dry-run", "only say what would be dropped")
  .action(async (options) => exitWith((await import("./teardown.ts")).teardownCommand(options)));
program
  .command("schema")
  .description("print the config's JSON Schema, for editors")
  .action(async () => printJson((await import("../config/schema.ts")).configJsonSchema()));

const json = process.argv.includes("--json");
process.on("uncaughtException", (error) => process.exit(reportError(error, json)));
// A reader such as `head` may leave early.
process.stdout.on("error", () => process.exit(status));
try {
  await program.parseAsync();
} catch (error) {
  status = error instanceof CommanderError ? (error.exitCode === 0 ? 0 : 2) : reportError(error, json);
}
process.exitCode = status;

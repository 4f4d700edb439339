import { type Findings, preflight } from "../engine/preflight.ts";
import { type Finding, findingOf } from "../model/finding.ts";
import { refuseOpenMonitor } from "../monitor/access.ts";
import { loadSource, withDestination } from "./connectors.ts";
import { createLog } from "./log.ts";
import { configFrom, type Options } from "./options.ts";
import { print, printable, printJson } from "./output.ts";

const LABELS: Record<Finding["outcome"], string> = {
  ok: "ok",
  warning: "warning",
  failed: "FAILED",
  unchecked: "not checked",
};
const LABEL_WIDTH = 13;

export async function checkCommand(options: Options & { sql?: boolean }): Promise<number> {
  const config = configFrom(options);
  const log = createLog(options);
  const source = await loadSource(config, log);
  const { signal } = new AbortController();
  const parts = await withDestination(config, log, (destination) =>
    preflight((tolerate) => source(signal, tolerate), destination, config.rules),
  );
  const { monitor } = config;
  const sections = {
    ...parts,
    monitor: monitor ? [await findingOf("address and token", () => refuseOpenMonitor(monitor))] : [],
  };
  const all = Object.values(sections).flat();
  const failures = all.filter(({ outcome }) => outcome === "failed");
  if (options.json) printJson({ ok: failures.length === 0, ...sections });
  else if (options.sql) printScript(parts);
  else printFindings(sections);
  if (failures.length === 0) return 0;
  return failures.some(({ problem }) => problem?.usage) ? 2 : 1;
}

function printFindings(sections: Record<string, Finding[]>): void {
  for (const [title, findings] of Object.entries(sections)) {
    if (findings.length > 0) print(title);
    for (const { subject, outcome, problem } of findings) {
      print(`  ${LABELS[outcome].padEnd(LABEL_WIDTH)}${printable(subject)}`);
      if (!problem) continue;
      for (const line of linesOf(`${problem.cause} (${problem.code})\n${problem.remedy}`))
        print(" ".repeat(LABEL_WIDTH + 4) + line);
    }
  }
  const all = Object.values(sections).flat();
  const count = (wanted: Finding["outcome"]) => all.filter(({ outcome }) => outcome === wanted).length;
  const unchecked = count("unchecked") > 0 ? `, ${count("unchecked")} could not be checked` : "";
  const next = count("failed") === 0 ? " Next: `rowsift plan`, or `rowsift run`." : "";
  const script = all.some(({ problem }) => problem?.sql?.length)
    ? " `rowsift check --sql` prints a script for the owner."
    : "";
  print(
    `\n${count("ok") + count("warning")} passed, ${count("failed")} failed${unchecked}.${script || next}`,
  );
}

/** What no statement can mend is there as a comment, so that the script tells the whole story. */
function printScript({ source, tables, destination }: Findings): void {
  const sides = { source: [...source, ...tables], destination };
  for (const [side, findings] of Object.entries(sides)) {
    const open = findings.filter(({ outcome, problem }) => outcome === "failed" || problem?.sql?.length);
    const complete = findings.every(({ outcome }) => outcome !== "unchecked");
    if (open.length > 0) print(`-- On the ${side}, as its administrator:`);
    else
      print(
        complete
          ? `-- The ${side} needs nothing.`
          : `-- Not all of the ${side} could be checked: see \`rowsift check\`.`,
      );
    const printed = new Set<string>();
    for (const { problem } of open) {
      print("");
      for (const line of linesOf(`${problem?.cause}\n${problem?.remedy}`)) print(`-- ${line}`);
      for (const statement of problem?.sql ?? []) {
        if (!printed.has(statement)) print(statement);
        printed.add(statement);
      }
    }
    if (side === "source") print("");
  }
}

function linesOf(text: string): string[] {
  return text.split("\n").map(printable);
}

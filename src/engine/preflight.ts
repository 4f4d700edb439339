import type { Rules } from "../filter/plan.ts";
import type { Destination } from "../model/destination.ts";
import { type Problem, RowsiftError } from "../model/errors.ts";
import { type Finding, findingOf } from "../model/finding.ts";
import type { Source } from "../model/source.ts";
import type { State } from "../model/state.ts";
import { checkNames, type Survey, type Surveyor, survey } from "./survey.ts";

export interface Findings {
  source: Finding[];
  tables: Finding[];
  destination: Finding[];
}

/** Tests all that `run` needs, and goes on past each failure as far as it can. Changes nothing. */
export async function preflight(
  openSource: (tolerate: (problem: RowsiftError) => void) => Source,
  destination: Destination,
  rules: Rules,
): Promise<Findings> {
  const faults = new Map<string, RowsiftError>();
  const source = openSource((problem) => faults.set(problem.cause, problem));
  try {
    let state: State | undefined;
    const [sourceLogin, destinationLogin] = await Promise.all([
      findingOf("connection", () => source.inspect(() => false)),
      findingOf("connection and stored state", async () => {
        state = await destination.readState();
      }),
    ]);
    const [hasSource, hasDestination] = [sourceLogin, destinationLogin].map(
      ({ outcome }) => outcome === "ok",
    );

    const tables = hasSource
      ? await checkTables({
          source,
          destination: hasDestination ? destination : typesOnly(destination),
          rules,
          states: state?.tables ?? [],
        })
      : { findings: [unchecked("keys, filters and columns", NEEDS_SOURCE)], targets: [] };

    const settings = "settings and grants";
    const server = [...faults.values()].map((problem) => failed(settings, problem));
    if (server.length === 0)
      server.push(hasSource ? { subject: settings, outcome: "ok" } : unchecked(settings, NEEDS_SOURCE));
    const log =
      hasSource && faults.size === 0
        ? await attempt("access to the log", async () => (await source.preflight?.(state?.checkpoint)) ?? [])
        : [unchecked("access to the log", NEEDS_SOURCE)];
    const writing = await attempt(
      "the right to write",
      async () =>
        (await destination.preflight?.(tables.targets)) ?? [unchecked("the right to write", NO_TEST)],
    );
    return {
      source: [sourceLogin, ...server, ...log],
      tables: tables.findings,
      destination: [destinationLogin, ...writing],
    };
  } finally {
    await source.close();
  }
}

async function checkTables(surveyor: Surveyor) {
  let found: Survey | undefined;
  const findings = await attempt("keys, filters and columns", async () => {
    const surveyed = await survey(surveyor);
    found = surveyed;
    return [
      await findingOf("names in the config", () => checkNames(surveyor, surveyed)),
      ...[...surveyed.candidates].map(
        ([subject, { problem }]): Finding =>
          problem ? failed(subject, problem) : { subject, outcome: "ok" },
      ),
    ];
  });
  const targets = [...(found?.candidates.values() ?? [])].flatMap(({ plan }) => (plan ? [plan.target] : []));
  return { findings, targets };
}

/** A fault in the config fails a test. Any other error only keeps it from being made. */
async function attempt(subject: string, test: () => Promise<Finding[]>): Promise<Finding[]> {
  try {
    return await test();
  } catch (error) {
    if (!(error instanceof RowsiftError)) throw error;
    return [error.usage ? failed(subject, error) : unchecked(subject, error.toJSON())];
  }
}

/** Lets the tables be checked against a destination that cannot be reached. */
function typesOnly(destination: Destination): Surveyor["destination"] {
  return {
    identifiers: destination.identifiers,
    store: (type, role) => destination.store(type, role),
    inspect: async () => new Map(),
  };
}

const failed = (subject: string, problem: RowsiftError): Finding => ({
  subject,
  outcome: "failed",
  problem: problem.toJSON(),
});
const unchecked = (subject: string, problem: Problem): Finding => ({
  subject,
  outcome: "unchecked",
  problem,
});

const NEEDS_SOURCE = {
  code: "NOT_CHECKED",
  cause: "This depends on a test of the source that failed.",
  remedy: "Mend that, then check again.",
};
const NO_TEST = {
  code: "NOT_CHECKED",
  cause: "This destination can be tested only by writing to it.",
  remedy: "Try `rowsift run --once`.",
};

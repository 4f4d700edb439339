import type { Pipeline } from "../engine/pipeline.ts";
import type { Reporter } from "../engine/report.ts";
import type { Report, Status } from "../engine/status.ts";
import type { Verification } from "../engine/verify.ts";
import type { Destination, JournalInfo, QueryResult } from "../model/destination.ts";

/** What a verb can ask of a running pipeline, and what it gets back. */
export interface Verbs {
  status: { given: object; answer: Report };
  wait: { given: object; answer: Status };
  reload: { given: object; answer: Status };
  resync: { given: { tables: string[] }; answer: Status };
  verify: { given: { tables: string[]; repair: boolean }; answer: Verification };
  query: { given: { sql: string }; answer: QueryResult };
  journals: { given: { prune: boolean; dryRun: boolean }; answer: JournalInfo[] };
}

export type Request<Verb extends keyof Verbs = keyof Verbs> = {
  [Each in Verb]: { verb: Each } & Verbs[Each]["given"];
}[Verb];
export type Answer<Verb extends keyof Verbs> = Verbs[Verb]["answer"];

export interface Running {
  pipeline: Pipeline;
  reporter: Reporter;
  /** Reads the config again and puts it to work. */
  reload(): Promise<void>;
}

export async function answer(
  { pipeline, reporter, reload }: Running,
  request: Request,
): Promise<Answer<keyof Verbs>> {
  switch (request.verb) {
    case "query":
      return pipeline.query(request.sql);
    case "journals":
      return pipeline.withDestination((destination) => answerJournals(destination, request));
    case "verify":
      return pipeline.verify(request.tables, { repair: request.repair });
    case "resync":
      await pipeline.resync(request.tables);
      break;
    case "reload":
      await reload();
      break;
    case "wait":
      await pipeline.catchUp();
      break;
    case "status":
      return reporter.report();
  }
  return pipeline.status();
}

export async function answerJournals(
  destination: Destination,
  { prune, dryRun }: Request<"journals">,
): Promise<JournalInfo[]> {
  return (await (prune ? destination.pruneJournals?.({ dryRun }) : destination.journals?.())) ?? [];
}

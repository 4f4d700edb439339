import { Random } from "./random.ts";

/** `notes` has no key. */
export const TABLES = ["orders", "items", "notes"] as const;
export type Name = (typeof TABLES)[number];

/** Keeps a row if any of the columns has any of the values. */
export interface Filter {
  /** `kind` is a large column, which the log leaves out of an update that does not touch it. */
  columns: string[];
  values: string[];
}

export interface TableRules {
  filter?: Filter;
  secret: "clear" | "exclude" | "redact";
  hashedKey: boolean;
  /** "ignored" makes an archive. */
  deletes: "hard" | "soft" | "ignored";
}

export type Config = Partial<Record<Name, TableRules>>;

/** Any of these makes sense on any state, so that a history stays valid as it shrinks. */
export type Statement =
  /** Inserts the row, or updates it. An update with no `kind` or `doc` leaves that cell alone. */
  | { put: Name; key: number; page: number; region: string; kind?: string; doc?: true; newKey?: number }
  | { delete: Name; key: number }
  | { truncate: Name };

export type Alteration = "add" | "drop" | "rename" | "rewrite" | "dropTable" | "createTable";

export type Action =
  /** A `hidden` commit is in the log, but no read sees it for that many milliseconds. */
  | { do: "commit"; statements: Statement[]; hidden?: number }
  | { do: "alter"; table: Name; how: Alteration }
  | { do: "configure"; table: Name; rules?: TableRules }
  | { do: "resync" | "lock"; table: Name }
  /** The destination rejects the table once, or the source refuses it once, after that many calls that succeed. */
  | { do: "reject" | "refuse"; table: Name; after: number }
  | { do: "cut"; side: "source" | "destination" }
  | { do: "kill" | "stop" | "loseLog" | "verify" | "catchUp" };

/** After its action the pipeline runs for `ticks` waits on the source or the destination, timed by `seed`. */
export type Step = Action & { ticks: number; seed: number };

export interface Setup {
  config: Config;
  /** Who applies a filter to the stream. */
  judge: "engine" | "evaluate" | "source";
  mergeEvery: number;
  /** The share of calls that take long. */
  slowness: { source: number; destination: number };
  /** Whether to damage the copy at the end, and have verify mend it. */
  damage: boolean;
}

export interface History {
  setup: Setup;
  steps: Step[];
}

const LETTERS = ["a", "b", "c"];
export const PAGES = 4;

export function historyOf(seed: number): History {
  const random = new Random(Math.imul(seed, 0x9e3779b1));
  const tables = TABLES.slice(0, 1 + random.below(3));
  const keys = random.pick([3, 6, 12]);
  const table = () => random.pick(tables);
  const key = () => 1 + random.below(keys);

  const filter = (): Filter | undefined =>
    random.chance(0.25)
      ? undefined
      : {
          columns: random.pick([["region"], ["kind"], ["region", "kind"]]),
          values: random.pick([["a"], ["a", "b"], ["b"]]),
        };
  const rules = (): TableRules => ({
    filter: filter(),
    secret: random.pick(["clear", "exclude", "redact"]),
    hashedKey: random.chance(0.15),
    deletes: random.pick(["hard", "hard", "hard", "hard", "soft", "soft", "ignored"]),
  });
  const config: Config = Object.fromEntries(tables.map((name) => [name, rules()]));
  const latest = { ...config };

  const statement = (): Statement => {
    if (random.chance(0.015)) return { truncate: table() };
    if (random.chance(0.15)) return { delete: table(), key: key() };
    return {
      put: table(),
      key: key(),
      page: random.below(PAGES),
      region: random.pick(LETTERS),
      ...(random.chance(0.3) && { kind: random.pick(LETTERS) }),
      ...(random.chance(0.3) && { doc: true }),
      ...(random.chance(0.2) && { newKey: key() }),
    };
  };
  const commit = (size = 1 + random.below(4)): Action => ({
    do: "commit",
    statements: Array.from({ length: size }, statement),
    ...(random.chance(0.15) && { hidden: random.pick([5, 50, 2000]) }),
  });
  const configure = (change: (old: TableRules) => TableRules | undefined) => (): Action => {
    const name = table();
    const next = change(latest[name] ?? rules());
    // A config needs a table.
    latest[name] = next ?? (name === "orders" ? rules() : undefined);
    return { do: "configure", table: name, rules: latest[name] };
  };
  const troubles: (() => Action)[] = [
    () => ({ do: "kill" }),
    () => ({ do: random.pick(["kill", "stop"]) }),
    () => ({ do: "cut", side: random.pick(["source", "destination"]) }),
    () => ({ do: "alter", table: table(), how: random.pick(["add", "add", "drop", "rename"]) }),
    () => ({ do: "alter", table: table(), how: random.pick(["rewrite", "dropTable", "createTable"]) }),
    configure((old) => ({ ...old, filter: filter() })),
    configure(() => (random.chance(0.4) ? undefined : rules())),
    () => ({ do: "resync", table: table() }),
    () => ({ do: "lock", table: table() }),
    () => ({ do: random.pick(["reject", "refuse"]), table: table(), after: random.pick([0, 0, 1, 2, 4]) }),
    () => ({ do: random.pick(["verify", "catchUp"]) }),
    () => ({ do: random.pick(["loseLog", "catchUp", "verify"]) }),
  ];
  // With every kind of trouble at once, tables would hardly ever get past their loads.
  const chosen = [
    ...troubles.slice(0, random.below(2)),
    ...Array.from({ length: 1 + random.below(4) }, () => random.pick(troubles)),
  ];
  const trouble = random.pick([0.1, 0.2, 0.4]);
  const pace = random.pick([3, 10, 30]);

  const timed = (action: Action, ticks: number): Step => ({ ...action, ticks, seed: random.below(2 ** 16) });
  const steps = [timed(commit(2 * keys), random.pick([0, 30, 60 * tables.length]))];
  for (let left = 10 + random.below(50); left > 0; left--) {
    const action = random.chance(trouble) ? random.pick(chosen)() : commit();
    steps.push(timed(action, random.chance(0.3) ? 0 : random.below(random.chance(0.05) ? 100 : pace)));
  }
  const slowness = () => random.pick([0, 0.03, 0.3]);
  return {
    setup: {
      config,
      judge: random.pick(["engine", "engine", "evaluate", "source"]),
      mergeEvery: random.pick([0, 0, 0, 3000]),
      slowness: { source: slowness(), destination: slowness() },
      damage: random.chance(0.1),
    },
    steps,
  };
}

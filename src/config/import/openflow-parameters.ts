import { parseLenientJson } from "../../filter/lenient-json.ts";
import { configError } from "../../filter/rule-set.ts";
import type { Locate, Path } from "../../filter/validate.ts";
import type { Draft } from "./draft.ts";

export interface Parameter {
  name: string;
  origin: string;
  text: string;
}

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Openflow's parameters. Each is taken once, so that whatever is left over can be refused. */
export class Parameters {
  private readonly left = new Map<string, Parameter>();

  /** Reads a mapping of names to values, or the parameter contexts that the canvas exports. */
  constructor(
    readonly draft: Draft,
    value: unknown,
    private readonly locate: Locate,
  ) {
    this.collect(value, []);
  }

  /** The parameter whose name matches, unless it is empty. */
  take(name: RegExp): Parameter | undefined {
    const [first, second] = this.takeAll(name);
    if (second) throw configError(second.origin, `"${second.name}" repeats "${first.name}".`, "Keep one.");
    return first;
  }

  takeAll(name: RegExp): Parameter[] {
    const whole = new RegExp(`^(?:${name.source})$`, "i");
    const found = [...this.left].filter(([key]) => whole.test(key));
    for (const [key] of found) this.left.delete(key);
    return found.map(([, parameter]) => parameter);
  }

  /** One of the `allowed` values, however it is cased or spaced. Any other is refused. */
  choice<Choice extends string>(name: RegExp, allowed: Choice[]): Choice | undefined {
    const parameter = this.take(name);
    if (!parameter) return undefined;
    const letters = (text: string) => text.toLowerCase().replace(/[^a-z]/g, "");
    const choice = allowed.find((each) => letters(each) === letters(parameter.text));
    if (!choice) this.refuse(parameter, `rowsift has only ${allowed.join(" and ")}`);
    return choice;
  }

  /** A parameter that holds JSON, as it is saved by hand. */
  json(name: RegExp): { value: unknown; origin: string } | undefined {
    const parameter = this.take(name);
    if (!parameter) return undefined;
    const origin = `${parameter.origin} (${parameter.name})`;
    return { value: parseLenientJson(parameter.text, origin).value, origin };
  }

  refuse({ name, origin }: Parameter, reason: string): void {
    this.draft.refuse(origin, `"${name}"`, reason);
  }

  private collect(value: unknown, path: Path): void {
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) {
        const parameter: unknown = isRecord(item) && "parameter" in item ? item.parameter : item;
        if (!isRecord(parameter) || typeof parameter.name !== "string") {
          throw configError(
            this.locate([...path, index]),
            "this is not a parameter.",
            "Give it a name and a value.",
          );
        }
        this.put(parameter.name, parameter.value, [...path, index]);
      }
    } else if (!isRecord(value)) {
      throw configError(
        this.locate(path),
        "these are not Openflow's parameters.",
        "Map each name to its value.",
      );
    } else if (isRecord(value.parameterContexts)) {
      for (const [name, context] of Object.entries(value.parameterContexts)) {
        this.collect(context, [...path, "parameterContexts", name]);
      }
    } else {
      const inner = ["parameters", "component"].find((key) => key in value);
      if (inner) this.collect(value[inner], [...path, inner]);
      else for (const [name, each] of Object.entries(value)) this.put(name, each, [...path, name]);
    }
  }

  private put(name: string, value: unknown, path: Path): void {
    const text = (typeof value === "string" ? value : JSON.stringify(value ?? undefined))?.trim();
    if (!text) return;
    const key = name.trim().replace(/\s+/g, " ").toLowerCase();
    const origin = this.locate(path);
    const earlier = this.left.get(key);
    if (earlier && earlier.text !== text)
      throw configError(origin, `"${name}" is also set at ${earlier.origin}.`, "Keep one.");
    this.left.set(key, { name, origin, text });
  }
}

import { AdaptedPlan } from './adapted-plan.js';
import { ObjectPlan } from './common-plans.js';
import { copyOf, isMatch, type Part } from './plan.js';

/** The plan of a whole value, which may be a primitive. It writes nothing to `shared`. */
export interface Root {
  copy(shared: unknown[]): unknown;
  matches(value: unknown, shared: unknown[]): boolean;
}

/** Gives each copy its own list of the objects that are referred to. */
class WholeValue implements Root {
  constructor(private readonly part: Part) {}

  copy(): unknown {
    return copyOf(this.part, []);
  }

  matches(value: unknown): boolean {
    return isMatch(this.part, value, []);
  }
}

/** The root for the outermost part of a text. A plain object with no references needs nothing around it. */
export function rootOf(part: Part, hasReferences: boolean, text: string): Root {
  if (part instanceof ObjectPlan && !hasReferences) return part;
  const whole = new WholeValue(part);
  const memory = part instanceof AdaptedPlan ? part.adapter.memory : undefined;
  if (!memory) return whole;
  // A caller who reads it again gets the same object.
  const copy = (): object => {
    const value = memory.recall(text) ?? (whole.copy() as object);
    memory.remember(value, text);
    return value;
  };
  return { copy, matches: (value) => whole.matches(value) };
}

/** For JSON from another writer that is too deep to plan. Looking for that sooner would tax every Redis hit. */
export function reparsing(text: string): Root {
  return { copy: () => JSON.parse(text), matches: () => false };
}

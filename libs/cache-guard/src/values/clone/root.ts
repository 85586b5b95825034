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
export function rootOf(part: Part, hasReferences: boolean): Root {
  return part instanceof ObjectPlan && !hasReferences ? part : new WholeValue(part);
}

/** For JSON from another writer that is too deep to plan. Looking for that sooner would tax every Redis hit. */
export function reparsing(text: string): Root {
  return { copy: () => JSON.parse(text), matches: () => false };
}

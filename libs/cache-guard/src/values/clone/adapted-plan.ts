import type { Adapter, Fields } from '../classes/adapter.js';
import type { ObjectPlan } from './common-plans.js';
import { isMatch, isOf, noted, UNSHARED, type Part, type Plan } from './plan.js';

/** An instance that its library's adapter rebuilds. */
export class AdaptedPlan implements Plan {
  slot = UNSHARED;

  constructor(
    readonly adapter: Adapter,
    private readonly fields: ObjectPlan,
  ) {}

  copy(shared: unknown[]): object {
    const blank = noted(this, this.adapter.blank?.(), shared);
    return noted(this, this.adapter.join(this.fields.copy(shared) as Fields, blank!), shared);
  }

  matches(value: object, shared: unknown[]): boolean {
    const { adapter, fields } = this;
    return isOf(value, adapter.type.prototype) && fields.matches(adapter.split(value), shared);
  }
}

/** The plan of an entry's whole value. If its adapter has a memory, a caller who reads it again gets the same object. */
export function remembering(root: Part, text: string): Part {
  const memory = root instanceof AdaptedPlan ? root.adapter.memory : undefined;
  if (!memory) return root;
  const plan = root as AdaptedPlan;
  const copy = (shared: unknown[]): object => {
    const value = memory.recall(text) ?? plan.copy(shared);
    memory.remember(value, text);
    return value;
  };
  return { slot: UNSHARED, copy, matches: (value, shared) => isMatch(plan, value, shared) };
}

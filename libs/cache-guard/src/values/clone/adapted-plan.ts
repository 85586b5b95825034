import type { Adapter, Fields } from '../classes/adapter.js';
import type { ObjectPlan } from './common-plans.js';
import { isOf, noted, UNSHARED, type Plan } from './plan.js';

/** An instance that its library's adapter rebuilds. */
export class AdaptedPlan implements Plan {
  slot = UNSHARED;

  constructor(
    private readonly adapter: Adapter,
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

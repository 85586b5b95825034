import { isMatch, isOf, isPlan, noted, UNSHARED, type Part, type Plan } from './plan.js';
import type { Filled, Shape } from './shape.js';

/** A plain object, or an instance that is nothing but its fields. */
export class ObjectPlan implements Filled {
  slot = UNSHARED;

  constructor(
    readonly shape: Shape,
    readonly parts: readonly Part[],
  ) {}

  copy(shared: unknown[]): object {
    return this.shape.make(this, shared);
  }

  matches(value: unknown, shared: unknown[]): boolean {
    return typeof value === 'object' && value !== null && this.shape.matches(this.parts, value, shared);
  }

  /** Whether the object has just these fields, in this order, whatever its class. */
  matchesFields(value: object, shared: unknown[]): boolean {
    return this.shape.matchesFields(this.parts, value, shared);
  }
}

/** An array with no holes and no named properties. */
export class ListPlan implements Plan {
  slot = UNSHARED;
  private readonly isFlat: boolean;

  constructor(private readonly parts: readonly Part[]) {
    this.isFlat = !parts.some(isPlan);
  }

  copy(shared: unknown[]): unknown[] {
    const { parts } = this;
    const made: unknown[] = noted(this, parts.slice(), shared);
    if (this.isFlat) return made;
    for (let index = 0; index < parts.length; index++) {
      const part = parts[index];
      if (isPlan(part)) made[index] = part.copy(shared);
    }
    return made;
  }

  matches(value: object, shared: unknown[]): boolean {
    const { parts } = this;
    if (!Array.isArray(value) || value.length !== parts.length || !isOf(value, Array.prototype)) return false;
    for (let index = 0; index < parts.length; index++) {
      const item: unknown = value[index];
      if (!isMatch(parts[index], item, shared) || (item === undefined && !(index in value))) return false;
    }
    return true;
  }
}

/** A Date. */
export class DatePlan implements Plan {
  slot = UNSHARED;

  constructor(private readonly time: number) {}

  copy(shared: unknown[]): Date {
    return noted(this, new Date(this.time), shared);
  }

  matches(value: object): boolean {
    return isOf(value, Date.prototype) && Object.is((value as Date).getTime(), this.time);
  }
}

/** An object that came earlier in the value. */
export class ReferencePlan implements Plan {
  slot = UNSHARED;

  constructor(private readonly target: number) {}

  copy(shared: unknown[]): unknown {
    return shared[this.target];
  }

  matches(value: object, shared: unknown[]): boolean {
    return value === shared[this.target];
  }
}

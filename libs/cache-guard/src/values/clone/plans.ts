import type { Adapter, Fields, TypeCodec } from '../classes/adapters.js';
import type { Leaf } from '../format.js';
import { isMatch, isOf, isPlan, noted, UNSHARED, type Part, type Plan, copyOf, define } from './plan.js';
import type { Filled, Shape } from './shapes.js';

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

/** A Map, whose parts are its keys and values in turn, or a Set. */
export class CollectionPlan implements Plan {
  slot = UNSHARED;

  constructor(
    private readonly type: MapConstructor | SetConstructor,
    private readonly parts: readonly Part[],
  ) {}

  copy(shared: unknown[]): object {
    const { parts } = this;
    const made = noted(this, this.type === Map ? new Map() : new Set(), shared);
    for (let index = 0; index < parts.length; index++) {
      const first = copyOf(parts[index], shared);
      if (made instanceof Map) made.set(first, copyOf(parts[++index], shared));
      else made.add(first);
    }
    return made;
  }

  matches(value: object, shared: unknown[]): boolean {
    if (!isOf(value, this.type.prototype)) return false;
    const items = value instanceof Map ? [...value].flat() : [...(value as Set<unknown>)];
    return items.length === this.parts.length && items.every((item, at) => isMatch(this.parts[at], item, shared));
  }
}

/** An array with holes or named properties. */
export class SparsePlan implements Plan {
  slot = UNSHARED;

  constructor(
    private readonly length: number,
    private readonly fields: ObjectPlan,
  ) {}

  copy(shared: unknown[]): unknown[] {
    const made = noted<unknown[]>(this, [], shared);
    this.fields.shape.keys.forEach((key, at) => define(made, key, copyOf(this.fields.parts[at], shared)));
    if (made.length < this.length) {
      // Setting the length would allocate room for every hole.
      made[this.length - 1] = undefined;
      delete made[this.length - 1];
    }
    return made;
  }

  matches(value: object, shared: unknown[]): boolean {
    const isSameLength = Array.isArray(value) && value.length === this.length;
    return isSameLength && isOf(value, Array.prototype) && this.fields.matchesFields(value, shared);
  }
}

/** An error. `hidden` names the fields that are not enumerable, as `message` and `cause` usually are. */
export class ErrorPlan implements Plan {
  slot = UNSHARED;

  constructor(
    private readonly hidden: ReadonlySet<unknown>,
    private readonly fields: ObjectPlan,
  ) {}

  copy(shared: unknown[]): Error {
    const { prototype, keys } = this.fields.shape;
    // Collecting frames would be most of a cached 404's cost, and they would point into the cache.
    const { stackTraceLimit } = Error;
    Reflect.set(Error, 'stackTraceLimit', 0);
    const made = noted(this, new Error(), shared);
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
    keys.forEach((key, at) => define(made, key, copyOf(this.fields.parts[at], shared), !this.hidden.has(key)));
    const heading = [prototype?.constructor.name, made.message].filter(
      (text) => typeof text === 'string' && text !== '',
    );
    define(made, 'stack', heading.join(': '), false);
    return Object.setPrototypeOf(made, prototype) as Error;
  }

  matches(value: object, shared: unknown[]): boolean {
    const { shape, parts } = this.fields;
    const keys = Object.getOwnPropertyNames(value).filter((key) => key !== 'stack');
    const isSame = (key: string, at: number): boolean =>
      key === shape.keys[at] && isMatch(parts[at], Reflect.get(value, key), shared);
    return isOf(value, shape.prototype) && keys.length === parts.length && keys.every(isSame);
  }
}

/** An instance of a class that extends Array, Date, Map or Set. */
export class SubclassPlan implements Plan {
  slot = UNSHARED;

  constructor(
    private readonly prototype: object | null,
    private readonly base: Plan,
  ) {}

  copy(shared: unknown[]): unknown {
    return Object.setPrototypeOf(this.base.copy(shared), this.prototype);
  }

  /** Its class may override whatever a comparison would call. */
  matches(): boolean {
    return false;
  }
}

/** A Buffer, a typed array, an ArrayBuffer, a RegExp or a URL. */
export class LeafPlan implements Plan {
  slot = UNSHARED;

  constructor(
    private readonly leaf: Leaf,
    private readonly original: object,
  ) {}

  copy(shared: unknown[]): object {
    return noted(this, this.leaf.clone(this.original), shared);
  }

  matches(value: object): boolean {
    const { leaf, original } = this;
    return isOf(value, Object.getPrototypeOf(original)) && leaf.write(value) === leaf.write(original);
  }
}

/** An instance of a class that has its own encoding in `types`. */
export class CustomPlan implements Plan {
  slot = UNSHARED;

  constructor(
    private readonly codec: TypeCodec,
    private readonly encoded: Part,
  ) {}

  copy(shared: unknown[]): unknown {
    const made: unknown = this.codec.decode(copyOf(this.encoded, shared));
    if (Object.getPrototypeOf(made ?? 0) !== this.codec.type.prototype) {
      throw new TypeError(`The "decode" of ${this.codec.type.name} in "types" must return an instance of it.`);
    }
    return noted(this, made, shared);
  }

  matches(value: object, shared: unknown[]): boolean {
    return isOf(value, this.codec.type.prototype) && isMatch(this.encoded, this.codec.encode(value), shared);
  }
}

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

import { BARE, customKind, ERRORS, kindOf, type Kind } from '../encode/kind.js';
import type { Class, KnownType } from './types.js';

const MAX_CLASSES = 10_000;

/** The classes that one cache knows: those in `types`, and those it has met in values. */
export class Classes {
  private readonly byPrototype = new WeakMap<object, Kind>();
  private readonly byId = new Map<string, Kind>();

  constructor(types: readonly KnownType[]) {
    for (const type of types) if (typeof type !== 'function') this.add(type.type.prototype, customKind(type));
    for (const type of [...ERRORS, ...types])
      if (typeof type === 'function') this.learn(type.prototype as object, type);
  }

  /** How to keep this object. Its class is known from then on. */
  of(value: object): Kind {
    const prototype = Object.getPrototypeOf(value) as object | null;
    return prototype === null ? BARE : this.learn(prototype);
  }

  /** The first class that was met under this id. */
  named(id: string): Kind | undefined {
    return this.byId.get(id);
  }

  private learn(prototype: object, type?: Class): Kind {
    return this.byPrototype.get(prototype) ?? this.add(prototype, kindOf(prototype, this.hasCodec, type));
  }

  private readonly hasCodec = (prototype: object): boolean => this.byPrototype.get(prototype)?.codec !== undefined;

  private add(prototype: object, kind: Kind): Kind {
    this.byPrototype.set(prototype, kind);
    if (typeof kind.id !== 'string') return kind;
    const first = this.byId.get(kind.id);
    if (first !== undefined && first.prototype !== kind.prototype) {
      // Stored text could mean either of the two, so neither is written or read again.
      first.problem = kind.problem = {
        fault: `is an instance of one of two classes with the same name and source (${kind.id})`,
        cure: 'give each a name of its own, and define it only once',
      };
    } else if (first === undefined && this.byId.size >= MAX_CLASSES) {
      kind.problem = { fault: `is of a new class, and ${MAX_CLASSES} are known already`, cure: 'use plain data' };
    } else {
      this.byId.set(kind.id, kind);
    }
    return kind;
  }
}

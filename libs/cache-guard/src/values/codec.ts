import type { Log } from '../support/log.js';
import type { KnownType } from './classes/adapters.js';
import { Classes } from './classes/classes.js';
import { Shapes } from './clone/shapes.js';
import { Encoder } from './encoder.js';
import { MARK } from './format.js';
import { adapterOf, isEntityClass } from './libraries/libraries.js';
import { Snapshot, type Knowledge } from './snapshot.js';

// The text comes from Redis, so only what reads as a name goes to the log.
const NAME_IN_ID = /^((?:[a-z-]+:)?([\w$]{1,100}))#/;

/** Turns values into snapshots, and stored text back into them. Each cache has its own. */
export class ValueCodec implements Knowledge {
  readonly classes: Classes;
  readonly shapes = new Shapes();

  constructor(
    types: readonly KnownType[],
    private readonly log?: Log,
  ) {
    this.classes = new Classes(types, adapterOf, isEntityClass);
  }

  /** Checks and encodes a value as it is now, and learns its classes. Throws only UnkeepableValueError. */
  capture(value: unknown): Snapshot;
  /** The same, but `undefined` where its strings and bytes alone show it to be over `maxBytes`. */
  capture(value: unknown, maxBytes: number): Snapshot | undefined;
  capture(value: unknown, maxBytes = Infinity): Snapshot | undefined {
    const encoder = new Encoder(this.classes, 'value', maxBytes);
    const tree = encoder.encode(value);
    if (encoder.isTooLarge) return undefined;
    const json = encoder.stringify(tree);
    const snapshot = new Snapshot(Object.is(tree, value) ? json : MARK + json, this, encoder.metEntity || undefined);
    // A faulty `decode` must show now, while the value can still be returned uncached.
    if (encoder.usedCodec && snapshot.verify() === 'unreadable') {
      const cure = 'make each "decode" in "types" return an instance from what its "encode" gives, or use plain data';
      encoder.refuse('cannot be decoded again', cure);
    }
    return snapshot;
  }

  /** Reads stored text. It gives `undefined` for text that is unreadable or holds a class or field not known here. */
  restore(text: string): Snapshot | undefined {
    const snapshot = new Snapshot(text, this);
    return snapshot.verify(this.reportUnknown) === 'readable' ? snapshot : undefined;
  }

  private readonly reportUnknown = (id: string): void => {
    const [, qualified, name] = NAME_IN_ID.exec(id) ?? [];
    // "types" would cure neither a deploy's other version of a known class, nor a MikroORM entity that 0.2.0 stored.
    if (qualified === undefined || this.classes.hasName(qualified) || qualified.startsWith('mikro-orm:')) return;
    this.log?.infoOnce(
      `unknown class ${name}`,
      `An entry in Redis holds an instance of ${name}, a class that this instance has not met, so it is a miss. ` +
        'List the class in the "types" option to read such entries from the start.',
    );
  };
}

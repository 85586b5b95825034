import { isRecord } from '../../support/rules.js';
import type { Classes } from '../classes/classes.js';
import { BARE, type Kind } from '../classes/kind.js';
import { fieldsOf, isTagged, LEAVES, MARK, MAX_DEPTH, NO_STAMP, TAG } from '../format.js';
import { copyOf, isMatch, type Part, type Plan } from './plan.js';
import {
  AdaptedPlan,
  CollectionPlan,
  CustomPlan,
  DatePlan,
  ErrorPlan,
  LeafPlan,
  ListPlan,
  ObjectPlan,
  ReferencePlan,
  SparsePlan,
  SubclassPlan,
} from './plans.js';
import type { Shapes } from './shapes.js';

const MAX_ARRAY_LENGTH = 2 ** 32 - 1;
const SPECIAL_NUMBERS: unknown[] = ['NaN', 'Infinity', '-Infinity', '-0'];
const BASE_OF_TAG = new Map<unknown, string>([
  [TAG.array, 'Array'],
  [TAG.date, 'Date'],
  [TAG.error, 'Error'],
  [TAG.map, 'Map'],
  [TAG.set, 'Set'],
]);

/** The plan of a whole value, which may be a primitive. It writes nothing to `shared`. */
export interface Root {
  copy(shared: unknown[]): unknown;
  matches(value: unknown, shared: unknown[]): boolean;
}

/** Reads the text of one value into a plan. It throws for text that it cannot read, and trusts none. */
export class Planner {
  /** Whether the text names a class that this cache can no longer tell from another. */
  isAmbiguous = false;
  /** Whether each instance has only fields that are known on its class here, and the stamp of that class. */
  fitsClasses = true;
  /** Whether the text names an ORM's entity class. */
  metEntity = false;
  /** The id that stopped the reading, as no class has it here. */
  unknownId: string | undefined;
  /** The stamp that was last read for each class. */
  private stamps: Map<Kind, unknown> | undefined;
  /** Every object's plan, in the order in which the encoder numbered them. */
  private readonly plans: (Plan | undefined)[] = [];
  /** The slots of the objects that are referred to, by their numbers. */
  private slots: Map<number, number> | undefined;
  private hasTags = false;
  private depth = 0;

  constructor(
    private readonly classes: Classes,
    private readonly shapes: Shapes,
  ) {}

  read(text: string): Root {
    this.hasTags = text[0] === MARK;
    const root = this.part(JSON.parse(this.hasTags ? text.slice(1) : text));
    this.slots?.forEach((slot, ordinal) => (this.plans[ordinal]!.slot = slot));
    // An object with no references needs nothing around it, which saves memory in L1.
    return root instanceof ObjectPlan && this.slots === undefined ? root : new WholeValue(root);
  }

  private part(node: unknown): Part {
    if (typeof node !== 'object' || node === null) return node as Part;
    if (!Array.isArray(node) || !this.hasTags || !isTagged(node)) return this.object(node);
    const content: unknown = node[1];
    switch (node[0]) {
      case TAG.undefined:
        return undefined;
      case TAG.number:
        check(SPECIAL_NUMBERS.includes(content));
        return Number(content);
      case TAG.bigint:
        check(typeof content === 'string');
        return BigInt(content);
      case TAG.reference:
        return this.reference(content);
      case TAG.class:
        return this.instance(content === null ? BARE : this.kind(content), node[2], node[3]);
      default:
        return this.object(node);
    }
  }

  /** Replaces the nodes of a freshly parsed array by their parts. */
  private parts(nodes: unknown[]): Part[] {
    for (let index = 0; index < nodes.length; index++) {
      const node = nodes[index];
      if (typeof node === 'object' && node !== null) nodes[index] = this.part(node);
    }
    return nodes as Part[];
  }

  private object(node: object, prototype?: object | null): Plan {
    check(++this.depth <= MAX_DEPTH);
    const ordinal = this.plans.push(undefined) - 1;
    let plan: Plan;
    if (!Array.isArray(node)) plan = this.fields(node, prototype === undefined ? Object.prototype : prototype);
    else plan = this.hasTags && isTagged(node) ? this.tagged(node, prototype) : new ListPlan(this.parts(node));
    this.depth--;
    return (this.plans[ordinal] = plan);
  }

  private fields(node: unknown, prototype: object | null): ObjectPlan {
    check(isRecord(node));
    const keys = Object.keys(node);
    const values = new Array<unknown>(keys.length);
    let index = 0;
    // Much faster than Object.values. Any inherited keys come last.
    for (const key in node) if (index < keys.length) values[index++] = node[key];
    return new ObjectPlan(this.shapes.of(prototype, keys), this.parts(values));
  }

  private tagged(node: unknown[], prototype?: object | null): Plan {
    const content = node[1];
    switch (node[0]) {
      case TAG.date:
        check(typeof content === 'number' || content === null);
        return new DatePlan(content ?? NaN);
      case TAG.map:
        check(node.length % 2 === 1);
        return new CollectionPlan(Map, this.parts(node.slice(1)));
      case TAG.set:
        return new CollectionPlan(Set, this.parts(node.slice(1)));
      case TAG.array:
        check(isIndex(content, MAX_ARRAY_LENGTH + 1));
        return new SparsePlan(content, this.fields(node[2], null));
      case TAG.error:
        check(Array.isArray(content));
        return new ErrorPlan(new Set(content), this.fields(node[2], prototype ?? Error.prototype));
      case TAG.custom: {
        const kind = this.kind(content);
        check(kind.codec !== undefined);
        const plan = new CustomPlan(kind.codec, this.part(node[2]));
        this.checkStamp(kind, node[3], kind.schema?.expect([]));
        return plan;
      }
      case TAG.adapted: {
        const kind = this.kind(content);
        check(kind.adapter !== undefined);
        const fields = this.fields(node[2], Object.prototype);
        this.checkStamp(kind, node[3], kind.schema!.expect(fields.shape.keys));
        return new AdaptedPlan(kind.adapter, fields);
      }
      default: {
        const leaf = LEAVES.get((node[0] as string).slice(MARK.length));
        check(leaf !== undefined && typeof content === 'string');
        return new LeafPlan(leaf, leaf.read(content));
      }
    }
  }

  private instance(kind: Kind, state: unknown, stamp: unknown): Plan {
    const { prototype, base, codec, adapter, schema } = kind;
    check(codec === undefined && adapter === undefined && typeof state === 'object' && state !== null);
    check(base === (!Array.isArray(state) ? 'Object' : isTagged(state) ? BASE_OF_TAG.get(state[0]) : 'Array'));
    const plan = this.object(state, prototype);
    if (schema !== undefined) {
      // Kept on the shape, so that a list of entities does not look up each field of each.
      const shape = base === 'Object' ? (plan as ObjectPlan).shape : undefined;
      const expected = shape ? (shape.stamp ??= schema.expect(shape.keys)) : schema.expect(fieldsOf(state));
      this.checkStamp(kind, stamp, expected);
    }
    return base === 'Object' || base === 'Error' ? plan : new SubclassPlan(prototype, plan);
  }

  /** A node with no stamp has that of the last instance of its class. Like the encoder, call it after the parts. */
  private checkStamp(kind: Kind, written: unknown, expected: string | undefined): void {
    if (written !== undefined) (this.stamps ??= new Map()).set(kind, written);
    const stamp = written ?? this.stamps?.get(kind) ?? NO_STAMP;
    if (stamp !== expected && !(stamp === NO_STAMP && kind.schema?.readsUnstamped)) this.fitsClasses = false;
    else if (!kind.isMet) this.classes.meet(kind);
  }

  private reference(ordinal: unknown): Plan {
    check(isIndex(ordinal, this.plans.length));
    const slots = (this.slots ??= new Map());
    if (!slots.has(ordinal)) slots.set(ordinal, slots.size);
    return new ReferencePlan(slots.get(ordinal)!);
  }

  private kind(id: unknown): Kind {
    const kind = this.classes.named(id as string);
    if (kind === undefined && typeof id === 'string') this.unknownId = id;
    check(kind !== undefined);
    if (kind.isEntity) this.metEntity = true;
    this.isAmbiguous ||= kind.problem !== undefined;
    return kind;
  }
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

function isIndex(value: unknown, end: number): value is number {
  return Number.isInteger(value) && (value as number) >= 0 && (value as number) < end;
}

function check(condition: boolean): asserts condition {
  if (!condition) throw new SyntaxError('The stored value is not readable.');
}

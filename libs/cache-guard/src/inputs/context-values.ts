import { inspect, types } from 'node:util';
import { BoundedMap, isSameList } from '../support/collections.js';
import { intercept } from '../support/intercept.js';
import { isObject } from '../support/objects.js';
import { prototypeOf, type Undo } from '../support/watch.js';
import type { ValueCodec } from '../values/codec.js';
import { argumentsKey, simpleText } from '../values/keys.js';
import { isHandle, isNeutralName, nameOf, namesTransaction, type IgnoredContext } from './neutral.js';
import { Storage } from './storages.js';

const PREFIX = 'context:';
const ABSENT = 'undefined';
const MOST_OTHERS = 16;
const LONGEST_SHOWN = 80;
const MOST_REMEMBERED = 10_000;

/**
 * One input from the async context. `path` leads from the store to a field. An empty one stands for the store's
 * outline, and none at all for whether there is a store.
 */
export interface ContextInput {
  readonly storageName: string;
  /** Set once it has been found here. */
  storage?: Storage | undefined;
  readonly path: readonly unknown[] | undefined;
  /** For a storage where the loader had no store: the names of the entered ones that are known to be others. */
  readonly others: readonly string[];
}

type StoredInput = [storageName: string, steps: (SymbolKey | null)[] | null, others?: string[]];

/** A symbol in a path. Another instance has another symbol, so it goes by its description. */
class SymbolKey {
  constructor(readonly symbol: string) {}
}

/** The name of an input, as entries store it. */
export function inputName(storage: Storage, path: ContextInput['path']): string {
  const steps = path?.map((key) => (typeof key === 'symbol' ? new SymbolKey(key.description ?? '') : plainKey(key)));
  // Another instance may never have entered the storage, as one that has not flushed yet, and so lack its name.
  if (storage.wasEntered && storage.store !== undefined) return PREFIX + JSON.stringify([storage.name, steps]);
  const others = Storage.entered().filter((other) => other !== storage);
  const names = others.slice(0, MOST_OTHERS).map(({ name }) => name);
  return PREFIX + JSON.stringify([storage.name, steps, names.sort()]);
}

/** Whether an input is from the async context, and not from a request. */
export function isContextInput(name: string): boolean {
  return name.startsWith(PREFIX);
}

/** Turns what a caller has in its async context into text that is equal only for equal values. */
export class ContextValues {
  readonly mikroOrm = new MikroOrmContexts();
  /** The app's singleton providers, each with a name that is the same on every instance. */
  readonly singletons = new WeakMap<object, string>();
  private lastKeys: readonly unknown[] = [];
  private lastOutline = '{}';
  private readonly parsed = new BoundedMap<string, ContextInput>(MOST_REMEMBERED);
  private readonly neutralKeys = new BoundedMap<unknown, boolean>(MOST_REMEMBERED);
  private readonly ignored: ReadonlySet<unknown>;

  constructor(
    ignored: IgnoredContext | undefined,
    private readonly codec: ValueCodec,
  ) {
    this.ignored = new Set(ignored);
  }

  /** The input that {@link inputName} gave this name, here or on another instance; `undefined` for a request's. */
  parse(name: string): ContextInput | undefined {
    let input = this.parsed.get(name);
    if (input || !isContextInput(name)) return input;
    const [storageName, steps, others = []] = JSON.parse(name.slice(PREFIX.length)) as StoredInput;
    const path = steps?.map((step) => (step?.symbol === undefined ? step : new SymbolKey(step.symbol)));
    input = { storageName, storage: undefined, path, others };
    this.parsed.set(name, input);
    return input;
  }

  /** For the log: what an input is, and what to list in `ignore.context` so that it splits nothing. */
  describe(name: string): { what: string; cure: string } {
    const { storageName, path = [] } = this.parse(name)!;
    const keys = path.flatMap((step) => (step instanceof SymbolKey ? step.symbol : step === null ? [] : `${step}`));
    const storage = `the AsyncLocalStorage of ${Storage.named(storageName)?.site.split(' < ')[0] ?? 'an unknown place'}`;
    if (keys.length === 0) return { what: `the store in ${storage}`, cure: 'thatStorage' };
    const quoted = (text: string): string => inspect(text, { maxStringLength: LONGEST_SHOWN });
    return { what: `the field ${quoted(keys.join('.'))} in ${storage}`, cure: quoted(keys.at(-1)!) };
  }

  /** Whether nothing in this store splits anything. */
  isNeutral(storage: Storage, store: unknown): boolean {
    const { ignored } = this;
    if (storage.kind === 'neutral') return true;
    if (ignored.size === 0) return false;
    return ignored.has(storage.als) || (isObject(store) && ignored.has(prototypeOf(store)?.constructor?.name));
  }

  /** Whether a field splits nothing, whatever it holds. */
  isNeutralField(key: unknown): boolean {
    let isNeutral = this.neutralKeys.get(key);
    if (isNeutral !== undefined) return isNeutral;
    const name = nameOf(key);
    if (name === undefined) return false;
    this.neutralKeys.set(key, (isNeutral = this.ignored.has(name) || isNeutralName(name)));
    return isNeutral;
  }

  /** The text of one input in this store; `undefined` if it cannot be compared. */
  textOf(storage: Storage, given: unknown, path: ContextInput['path']): string | undefined {
    const store = this.isNeutral(storage, given) ? undefined : given;
    if (!path) return `${store !== undefined}`;
    try {
      if (path.length > 0) return this.fieldText(path.at(-1), valueAt(store, path));
      if (store === undefined) return ABSENT;
      if (storage.kind === 'mikro-orm') return argumentsKey(this.mikroOrm.settingsOf(store), this.codec);
      return hasFields(store) ? this.outlineOf(store) : argumentsKey([store], this.codec);
    } catch {
      return undefined;
    }
  }

  /**
   * The text of an input whose storage has no such name here yet. It is surely absent if the caller has nothing in any
   * storage that it could be. Any other caller goes on to load, and the entry that it stores has this instance's names.
   */
  textOfUnknown({ path, others }: ContextInput): string | undefined {
    const absent = path ? ABSENT : 'false';
    const isRuledOut = (storage: Storage): boolean =>
      others.includes(storage.name!) || this.textOf(storage, storage.store, path && []) === absent;
    return Storage.entered().every(isRuledOut) ? absent : undefined;
  }

  /** Whether the object's class may keep state that no field shows. */
  hidesState(holder: object): boolean {
    const prototype = prototypeOf(holder);
    if (prototype === null || isMap(holder)) return false;
    return this.codec.classes.of(Object.create(prototype)).problem !== undefined;
  }

  private fieldText(key: unknown, value: unknown): string {
    const simple = simpleText(value);
    if (simple !== undefined) return simple;
    // Its entries are inputs of their own.
    if (isMap(value)) return `Map ${this.outlineOf(value)}`;
    try {
      return argumentsKey([value], this.codec);
    } catch (error) {
      if (isHandle(value) || namesTransaction(key)) return ABSENT;
      const token = this.singletons.get(value as object);
      if (token === undefined) throw error;
      return `provider ${token}`;
    }
  }

  /**
   * Which fields there are. No watch can see `Object.keys` or `in`, so this counts for whoever is handed the object.
   * A plain one with nothing but neutral fields is as good as none.
   */
  private outlineOf(holder: object): string {
    const keys = keysOf(holder);
    // Most callers have the same fields as the one before.
    if (!isSameList(keys, this.lastKeys)) {
      const counted = keys.filter((key) => !this.isNeutralField(key) && !namesTransaction(key));
      const names = counted.map((key) => nameOf(key) ?? key);
      this.lastOutline = `{${argumentsKey(names, this.codec)}}`;
      this.lastKeys = keys;
    }
    if (this.lastOutline !== '{}' || keys.length === 0) return this.lastOutline;
    return isMap(holder) || Object.getPrototypeOf(prototypeOf(holder) ?? {}) === null ? ABSENT : '{}';
  }
}

/** Whether a store is read field by field. Any other is one value. */
export function hasFields(store: unknown): store is object {
  if (!isObject(store) || Array.isArray(store)) return false;
  if (isPlain(store)) return true;
  return !(types.isSet(store) || types.isDate(store) || ArrayBuffer.isView(store));
}

/** The keys of an object's fields, or of a Map's entries. */
export function keysOf(holder: object): unknown[] {
  if (isMap(holder)) return [...Map.prototype.keys.call(holder)];
  // Much quicker than `Reflect.ownKeys`.
  const [names, symbols] = [Object.getOwnPropertyNames(holder), Object.getOwnPropertySymbols(holder)];
  return symbols.length === 0 ? names : [...names, ...symbols];
}

/** The value at the end of a path. It throws for a path that a stored name could not lead along. */
export function valueAt(store: unknown, path: readonly unknown[]): unknown {
  let value = store;
  for (const step of path) {
    if (value === undefined || value === null) return undefined;
    const key = keyIn(value, step);
    value = isMap(value) ? Map.prototype.get.call(value, key) : (value as Record<string, unknown>)[key as string];
  }
  return value;
}

/** The key that a step of a path stands for in this object. */
export function keyIn(holder: unknown, step: unknown): unknown {
  if (typeof step === 'string' || typeof step === 'number') return step;
  const description =
    step instanceof SymbolKey ? step.symbol : typeof step === 'symbol' ? (step.description ?? '') : undefined;
  if (description === undefined) throw new TypeError('A key that has no name.');
  const keys = isObject(holder) ? keysOf(holder) : [];
  const found = keys.filter((key) => typeof key === 'symbol' && (key.description ?? '') === description);
  if (found.length > 1 || (typeof step === 'symbol' && found.some((key) => key !== step)))
    throw new TypeError('Two symbols have one name.');
  return found[0] ?? (typeof step === 'symbol' ? step : Symbol.for(description));
}

function plainKey(key: unknown): unknown {
  return typeof key === 'string' || typeof key === 'number' ? key : null;
}

/** Spares the commonest store the dearer checks. */
function isPlain(value: unknown): boolean {
  return isObject(value) && Object.getPrototypeOf(value) === Object.prototype;
}

function isMap(value: unknown): value is Map<unknown, unknown> {
  return !isPlain(value) && types.isMap(value);
}

type Filters = Record<string, unknown> | undefined;

/** The public members of an entity manager that are used here. */
interface EntityManager {
  readonly schema: string | undefined;
  readonly config: { get(option: string): unknown };
  getContext(validate: false): EntityManager;
  getFilterParams(name: string): unknown;
  getMetadata(): { getAll(): Record<string, { filters: Filters }> | Map<unknown, { filters: Filters }> };
}

/** What MikroORM's `RequestContext` keeps for a request. */
interface RequestContext {
  readonly map: ReadonlyMap<string, EntityManager>;
}

/** Reduces MikroORM's request context to what changes a query: its database, its schema and its filters. */
class MikroOrmContexts {
  /** MikroORM lists no filter parameters, so it is asked for each name that is declared or was ever set. */
  private readonly filterNames = new Set<string>();
  /** The filters that were added to a request's own manager. */
  private readonly added = new WeakMap<EntityManager, unknown[]>();
  /** The database of each configuration that has been met. */
  private readonly databases = new WeakMap<object, string>();
  private readonly prototypes = new WeakSet<object>();
  private readonly undos: Undo[] = [];

  /** Call it when a context is entered, before the app can set a filter in it. */
  follow(store: unknown): void {
    for (const em of (store as RequestContext).map.values()) {
      if (this.databases.has(em.config)) continue;
      const all = em.getMetadata().getAll();
      const declared = (all instanceof Map ? [...all.values()] : Object.values(all)).map(({ filters }) => filters);
      for (const filters of [em.config.get('filters') as Filters, ...declared]) {
        for (const name in filters) this.filterNames.add(name);
      }
      this.wrapSetters(Object.getPrototypeOf(em));
      const url = String(em.config.get('clientUrl')).replace(/\/\/.*@/, '//');
      const parts = ['host', 'port', 'dbName', 'schema'].map((option) => em.config.get(option));
      this.databases.set(em.config, JSON.stringify([url, ...parts]));
    }
  }

  /** All that sets one request's queries apart from another's. It throws if this version of MikroORM does not say. */
  settingsOf(store: unknown): unknown[] {
    this.follow(store);
    const settings: unknown[] = [];
    for (const em of (store as RequestContext).map.values()) {
      settings.push(this.databases.get(em.config), em.schema, ...(this.added.get(em) ?? []));
      for (const name of [...this.filterNames].sort()) {
        const parameters = em.getFilterParams(name);
        if (parameters !== undefined) settings.push(name, parameters);
      }
    }
    return settings;
  }

  close(): void {
    for (const undo of this.undos.splice(0)) undo();
  }

  private wrapSetters(managers: object): void {
    if (this.prototypes.has(managers)) return;
    this.undos.push(
      intercept(managers, 'setFilterParams', (set, [name]) => (this.filterNames.add(name), set())),
      intercept(managers, 'addFilter', (add, args, self: EntityManager) => {
        const em = self.getContext(false);
        // A condition that is a function may close over anything, and so cannot be compared.
        this.added.set(em, [...(this.added.get(em) ?? []), args]);
        return add();
      }),
    );
    this.prototypes.add(managers);
  }
}

import { types } from 'node:util';
import { untraced } from '../support/untraced.js';
import { isPaused, unwatched, watchFields, type Undo } from '../support/watch.js';
import type { ValueCodec } from '../values/codec.js';
import { ContextValues, hasFields, inputName, keyIn, keysOf, valueAt, type ContextInput } from './context-values.js';
import { InputRecorder, type InputSource } from './inputs.js';
import type { IgnoredContext } from './neutral.js';
import { observeStorages, Storage, type StorageObserver } from './storages.js';

/** Ends a path that leads to an object as a whole, and not to one of its fields. */
const WHOLE = null;

/** A load, or other work whose result is kept, as far as its inputs go. */
export interface Reading {
  readonly recorder: InputRecorder;
  /** The one that it is part of, whose result depends on the same inputs. */
  readonly outer: Reading | undefined;
  /** Its result is the same for every caller, whatever it reads. */
  readonly ignoresContext: boolean;
}

/** How one load has used one storage. */
interface StorageUse {
  /** The outline of the caller's store, before the load could add to it. */
  readonly outline: string | undefined;
  /** The caller's store and the copies of it. Any other store is the load's own, and so is no input. */
  readonly stores: Set<unknown>;
  /** The fields that the load has set, in a store or in a Map inside one. */
  readonly written: Map<unknown, Set<unknown>>;
  readonly watched: Set<object>;
  /** What each field held when it was last read, by the input's name. */
  readonly seen: Map<string, unknown>;
}

/** Records what loads read from their callers' async context, and gives any caller's values of the same inputs. */
export class AsyncContext implements InputSource, StorageObserver {
  readonly values: ContextValues;
  private readonly uses = new WeakMap<Reading, Map<Storage, StorageUse>>();
  private probe: Reading | undefined;
  private stop: Undo | undefined;

  constructor(
    ignored: IgnoredContext | undefined,
    codec: ValueCodec,
    /** The load that the caller is inside. */
    private readonly loadOf: () => Reading | undefined,
  ) {
    this.values = new ContextValues(ignored, codec);
  }

  start(): void {
    this.stop = observeStorages(this);
    // Has the tracers put a store in their storages, by which we recognize and ignore those. Otherwise an early load
    // would take a tracer's empty storage for an input.
    untraced(() => undefined);
  }

  close(): void {
    this.stop?.();
    this.stop = undefined;
    this.values.mikroOrm.close();
  }

  /** The caller's value of an input. Inside a load that is a read, which is how an outer entry inherits inputs. */
  textOf(name: string): string | undefined {
    const input = this.values.parse(name);
    if (!input) return undefined;
    const { path } = input;
    const storage = (input.storage ??= Storage.named(input.storageName));
    if (!storage) return this.textOfUnknown(name, input);
    if (!this.current) return this.values.textOf(storage, storage.store, path);
    this.readField(storage, path);
    return unwatched(() => this.values.textOf(storage, storage.store, path));
  }

  /** Runs synchronous work, which is given a function that says whether it is still running and has read no context. */
  probing<T>(work: (isShareable: () => boolean) => T): T {
    const before = this.probe;
    const probe = (this.probe = { recorder: new InputRecorder(), outer: this.current, ignoresContext: false });
    try {
      return work(() => this.probe === probe && probe.recorder.texts.size === 0);
    } finally {
      this.probe = before;
      probe.recorder.end();
    }
  }

  /** The caller is handed a whole store. */
  read(storage: Storage, store: unknown): void {
    if (storage.kind === 'neutral' || !this.current) return;
    this.eachLoad(storage, store, (load, use) => {
      if (isWatchedBy(load, store)) return;
      this.add(load, storage, [], () => use.outline);
      if (storage.kind !== 'mikro-orm' && hasFields(store)) this.watch(load, use, storage, store, []);
    });
  }

  /** The caller reads one field, without being handed the store. */
  readField(storage: Storage, path: ContextInput['path']): void {
    if (isPaused() || !this.current) return;
    const { store } = storage;
    this.eachLoad(storage, store, (load, use) => {
      if (path?.length) this.follow(load, use, storage, store, path);
      else this.add(load, storage, path, () => (path ? use.outline : this.values.textOf(storage, store, path)));
    });
  }

  /** The caller sets a field, which is no input from then on. */
  writeField(storage: Storage, path: readonly unknown[]): void {
    if (!this.current) return;
    const { store } = storage;
    const holder = unwatched(() => valueAt(store, path.slice(0, -1)));
    // Without an object to put it in, nestjs-cls makes one.
    const [written, key] = holder ? [holder, path.at(-1)] : [store, path[0]];
    if (!holder && path.length > 1) this.readField(storage, [key]);
    this.eachLoad(storage, store, (_load, use) => noteWrite(use, written, key));
  }

  /** The caller has just entered a copy of `store`, whose fields are inputs when they are read. */
  copied(storage: Storage, store: unknown): void {
    const copy = storage.store;
    this.eachLoad(storage, store, (_load, { stores, written }) => {
      stores.add(copy);
      written.set(copy, new Set(written.get(store)));
    });
  }

  entering(storage: Storage, store: unknown): boolean {
    if (storage.kind === 'mikro-orm' && store) this.followMikroOrm(store);
    if (storage.kind === 'neutral' || !this.current) return false;
    // Until now the present store is the caller's. To enter it again, as around a callback, explains why it was taken.
    this.eachLoad(storage, storage.store, ({ recorder }) => recorder.unfinished.delete(store as object));
    return true;
  }

  private get current(): Reading | undefined {
    return this.probe ?? this.loadOf();
  }

  /** Visits the caller's load and those around it, as far as the store is their caller's. */
  private eachLoad(storage: Storage, store: unknown, visit: (load: Reading, use: StorageUse) => void): void {
    if (!this.current || this.values.isNeutral(storage, store)) return;
    unwatched(() => {
      for (let load = this.current; load && !load.ignoresContext; load = load.outer) {
        const use = this.useOf(load, storage);
        if (use.stores.has(store)) visit(load, use);
      }
    });
  }

  private useOf(load: Reading, storage: Storage): StorageUse {
    const byStorage = this.uses.get(load) ?? new Map<Storage, StorageUse>();
    let use = byStorage.get(storage);
    if (use) return use;
    const { store } = storage;
    const outline = this.values.textOf(storage, store, []);
    use = { outline, stores: new Set([store]), written: new Map(), watched: new Set(), seen: new Map() };
    this.uses.set(load, byStorage.set(storage, use));
    return use;
  }

  /** Records the read of a field. A Map in it is watched in turn. */
  private follow(load: Reading, use: StorageUse, storage: Storage, store: unknown, path: readonly unknown[]): void {
    let value = store;
    try {
      for (const step of path) {
        const key = keyIn(value, step);
        if (this.values.isNeutralField(key) || use.written.get(value)?.has(key)) return;
        value = valueAt(value, [key]);
      }
    } catch {
      return this.add(load, storage, path, () => undefined);
    }
    if (isWatchedBy(load, value)) return;
    const name = inputName(storage, path);
    const textOf = (): string | undefined => this.values.textOf(storage, store, path);
    // The caller may have gone on to another tenant, as it does during a refresh. The load may change an object itself.
    if (!use.seen.has(name)) this.add(load, storage, path, textOf);
    else if (!Object.is(use.seen.get(name), value)) load.recorder.readAgain(name, textOf());
    use.seen.set(name, value);
    if (types.isMap(value)) this.watch(load, use, storage, store, path);
  }

  /** Records the reads of the object at `path`, made by the load or by one inside it. */
  private watch(load: Reading, use: StorageUse, storage: Storage, store: unknown, path: readonly unknown[]): void {
    const holder = valueAt(store, path) as object;
    if (use.watched.has(holder) || isWatchedBy(load, holder)) return;
    use.watched.add(holder);
    const { recorder } = load;
    const opaque = (key: unknown): void => this.add(load, storage, [...path, key], () => undefined);
    const read = (key: unknown): void => this.follow(load, use, storage, store, [...path, key]);
    const readAll = (): void => {
      recorder.unfinished.delete(holder);
      if (types.isProxy(holder) || this.values.hidesState(holder)) opaque(WHOLE);
      else keysOf(holder).forEach(read);
    };
    const byLoad = (action: (key: never) => unknown) => (key?: unknown) => {
      if (!this.isInside(load)) return;
      recorder.unfinished.delete(holder);
      action(key as never);
    };
    // A store that was taken and never read may have served as a key, as that of a WeakMap.
    const wasTaken = (): void => unwatched(() => (keysOf(holder).length > 0 ? readAll() : opaque(WHOLE)));
    if (path.length === 0) recorder.unfinished.set(holder, wasTaken);
    const undo = watchFields(holder, {
      read: byLoad(read),
      write: byLoad((key) => noteWrite(use, holder, key)),
      call: byLoad((key: PropertyKey) => !(key in Object.prototype) && this.values.hidesState(holder) && opaque(key)),
      readAll,
    });
    recorder.keep(undo);
  }

  private isInside(load: Reading): boolean {
    let inner = this.current;
    while (inner && inner !== load && !inner.ignoresContext) inner = inner.outer;
    return inner === load;
  }

  private add(load: Reading, storage: Storage, path: ContextInput['path'], textOf: () => string | undefined): void {
    load.recorder.add(inputName(storage, path), storage.name === undefined ? () => undefined : textOf);
  }

  private textOfUnknown(name: string, input: ContextInput): string {
    const text = unwatched(() => this.values.textOfUnknown(input));
    if (text === undefined) return 'unknown';
    for (let load = this.current; load && !load.ignoresContext; load = load.outer) load.recorder.add(name, () => text);
    return text;
  }

  private followMikroOrm(store: unknown): void {
    try {
      this.values.mikroOrm.follow(store);
    } catch {
      // It fails again when a load reads the context, whose result is then not shared.
    }
  }
}

function noteWrite({ written }: StorageUse, holder: unknown, key: unknown): void {
  written.set(holder, (written.get(holder) ?? new Set()).add(key));
}

/** A private route records the reads of its request itself. */
function isWatchedBy({ recorder }: Reading, value: unknown): boolean {
  return recorder.watched.has(value);
}

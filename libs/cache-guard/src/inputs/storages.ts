import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { CacheGuardError } from '../support/errors.js';
import { isPaused, resuming, unwatched, type Undo } from '../support/watch.js';
import { digest } from '../values/digest.js';
import { kindOf, type StoreKind } from './neutral.js';

/** A program that makes a storage for each request would otherwise fill the list. */
const MOST_NAMES = 2000;
const NAME_LENGTH = 8;

type Storages = AsyncLocalStorage<unknown>;
type Methods = Pick<Storages, 'getStore' | 'run' | 'enterWith' | 'exit'>;

const { getStore, run, enterWith, exit } = AsyncLocalStorage.prototype as Storages;
const known = new WeakMap<object, Storage>();
const byName = new Map<string, Storage>();
const entered: Storage[] = [];
let observers: readonly StorageObserver[] = [];
let unpatch: Undo | undefined;

/** A storage of the cache itself, which is no input of a load. */
export class OwnStorage<T> extends AsyncLocalStorage<T> {
  static {
    Object.assign(this.prototype, { getStore, run, enterWith, exit });
  }
}

/** Is told of the use of every other `AsyncLocalStorage` in the process. */
export interface StorageObserver {
  read(storage: Storage, store: unknown): void;
  /** Called before the storage gets another store. Says whether the caller is inside a load. */
  entering(storage: Storage, store: unknown): boolean;
}

/**
 * One `AsyncLocalStorage` of the app or of a library. It has no name of its own, so it is called after the place where
 * it was first entered, or else read. Instances that run the same code then agree on the name.
 */
export class Storage {
  name: string | undefined;
  /** The place behind the name, for the log. */
  site = '';
  /** What its stores are, once one has been seen. */
  kind: StoreKind | undefined;
  private readonly uses = { read: false, entered: false };

  private constructor(readonly als: Storages) {}

  static of(als: Storages): Storage {
    let storage = known.get(als);
    if (!storage) known.set(als, (storage = new Storage(als)));
    return storage;
  }

  /** The storage that has this name here, if any has yet. */
  static named(name: string): Storage | undefined {
    return byName.get(name);
  }

  /** The storages that have been entered, which are the only ones where a caller can have a store. */
  static entered(): readonly Storage[] {
    return entered;
  }

  /** The caller's store. */
  get store(): unknown {
    return getStore.call(this.als);
  }

  get wasEntered(): boolean {
    return this.uses.entered;
  }

  /** Gives it a name that holds for every release of the app, unless another storage has that. */
  rename(name: string): void {
    if (byName.has(name)) return;
    if (!this.uses.entered) entered.push(this);
    this.uses.read = this.uses.entered = true;
    this.site = name;
    byName.set((this.name = name), this);
  }

  /** Takes in one use. `method` is the function that the app has called. */
  noteUse(use: 'read' | 'entered', store: unknown, method: (...args: never) => unknown): void {
    if (store !== undefined) this.kind ??= kindOf(this.als, store);
    // One that has been entered has its name. A read beforehand leaves a second name, as another instance may have.
    if (this.uses[use] || this.uses.entered) return;
    this.uses[use] = true;
    if (byName.size >= MOST_NAMES) return;
    if (use === 'entered') entered.push(this);
    const site = siteOf(method);
    // A place that serves two storages tells neither apart, so the second gets a name that no other instance has.
    let name = digest(site ?? randomUUID()).slice(0, NAME_LENGTH);
    if (byName.has(name)) name = digest(randomUUID()).slice(0, NAME_LENGTH);
    byName.set(name, this);
    if (use === 'entered' || this.name === undefined) [this.name, this.site] = [name, site ?? 'an unknown place'];
  }
}

/** Starts to tell the observer. Throws if the storages of this runtime cannot be watched. */
export function observeStorages(observer: StorageObserver): Undo {
  unpatch ??= patch();
  observers = [...observers, observer];
  return () => {
    observers = observers.filter((other) => other !== observer);
    if (observers.length > 0) return;
    unpatch?.();
    unpatch = undefined;
  };
}

function patch(): Undo {
  const prototype: Methods = AsyncLocalStorage.prototype;
  const { getStore, run, enterWith, exit } = prototype;
  const originals = { getStore, run, enterWith, exit };
  const wrappers = wrappersOf(originals);
  const names = Object.keys(wrappers) as (keyof Methods)[];
  const undo = (): void => {
    // One that other code has wrapped in turn stays.
    for (const name of names) if (prototype[name] === wrappers[name]) Reflect.set(prototype, name, originals[name]);
  };
  for (const name of names) Reflect.set(prototype, name, wrappers[name]);
  const probe = new AsyncLocalStorage();
  if (names.every((name) => probe[name] === wrappers[name])) return undo;
  undo();
  const problem = 'AsyncLocalStorage cannot be watched, so a result that depends on it would reach other callers';
  throw new CacheGuardError('INVALID_USAGE', `${problem}. Run Node without --frozen-intrinsics.`);
}

function wrappersOf(original: Methods): Methods {
  const entering = (storage: Storage, store: unknown): boolean => {
    let isInLoad = false;
    for (const observer of observers) isInLoad = observer.entering(storage, store) || isInLoad;
    return isInLoad;
  };
  const wrappers = {
    getStore(this: Storages): unknown {
      const store = original.getStore.call(this);
      if (isPaused()) return store;
      const storage = Storage.of(this);
      storage.noteUse('read', store, wrappers.getStore);
      for (const observer of observers) observer.read(storage, store);
      return store;
    },
    run(this: Storages, store: unknown, callback: (...args: unknown[]) => unknown, ...args: unknown[]): unknown {
      const storage = Storage.of(this);
      storage.noteUse('entered', store, wrappers.run);
      if (!entering(storage, store)) return original.run.call(this, store, callback, ...args);
      // Node's own `run` asks for the present store, which is no read of the app's.
      const resumed = resuming(callback);
      return unwatched(() => original.run.call(this, store, resumed, ...args));
    },
    enterWith(this: Storages, store: unknown): void {
      const storage = Storage.of(this);
      storage.noteUse('entered', store, wrappers.enterWith);
      entering(storage, store);
      original.enterWith.call(this, store);
    },
    exit(this: Storages, callback: (...args: unknown[]) => unknown, ...args: unknown[]): unknown {
      entering(Storage.of(this), undefined);
      return original.exit.call(this, callback, ...args);
    },
  };
  return wrappers as Methods;
}

/** The two innermost calls above `method`, without their folders, which may differ between instances. */
function siteOf(method: (...args: never) => unknown): string | undefined {
  const holder: { stack?: unknown } = {};
  Error.captureStackTrace(holder, method);
  const frames = String(holder.stack).match(/[^\s/\\(]+:\d+:\d+/g);
  return frames?.slice(0, 2).join(' < ');
}

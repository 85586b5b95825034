import { types } from 'node:util';

/** Ends a watch. */
export type Undo = () => void;

/** What a watched property reports to. */
export interface PropertyWatcher {
  /** Is given the function that reads the property, and returns what the reader gets. */
  get(read: () => unknown): unknown;
  /** Called before the property is assigned. */
  beforeSet(): void;
}

/** Is told what is done to an object, before it is done. The fields of a Map are its entries. */
export interface FieldListener {
  /** It is told of unwatched work too. */
  readonly hearsAll?: boolean;
  read(key: unknown): void;
  /** Something goes through every field. */
  readAll(): void;
  write?(key: unknown): void;
  /** An inherited method is taken. What it reads from the object's fields is reported as usual. */
  call?(key: PropertyKey): void;
}

const watches = new WeakMap<object, FieldWatch>();
let watchCount = 0;
let paused = false;

/** Whether what is being read now is no input of any load. */
export function isPaused(): boolean {
  return paused;
}

/** Runs synchronous work whose reads are not the loader's, such as a logger's or the cache's own. */
export function unwatched<T>(work: () => T): T {
  return withPause(true, work);
}

/** Wraps a callback that unwatched work will call, so that the callback's own reads count as they do now. */
export function resuming<Args extends unknown[], T>(callback: (...args: Args) => T): (...args: Args) => T {
  const wasPaused = paused;
  return (...args) => withPause(wasPaused, () => callback(...args));
}

function withPause<T>(pause: boolean, work: () => T): T {
  const before = paused;
  paused = pause;
  try {
    return work();
  } finally {
    paused = before;
  }
}

/** Puts an accessor in the place of a property, own or inherited. The undo keeps what was assigned meanwhile. */
export function watchProperty(holder: object, name: PropertyKey, watcher: PropertyWatcher): Undo {
  const own = Object.getOwnPropertyDescriptor(holder, name);
  const original: object = Object.create(Object.getPrototypeOf(holder), own ? { [name]: own } : {});
  const get = (): unknown => watcher.get(() => Reflect.get(original, name, holder));
  get.isWatcher = true;
  function set(this: object, value: unknown): void {
    // An object that inherits from the holder gets a property of its own.
    if (Object.prototype.isPrototypeOf.call(holder, this)) return void Reflect.set(original, name, value, this);
    watcher.beforeSet();
    Reflect.set(original, name, value, isAccessor(original, name) ? holder : original);
  }
  Reflect.defineProperty(holder, name, { get, set, configurable: true, enumerable: own?.enumerable ?? false });
  return () => {
    // The loader may have deleted, redefined or frozen it.
    if (Object.getOwnPropertyDescriptor(holder, name)?.get !== get) return;
    const current = Object.getOwnPropertyDescriptor(original, name);
    if (current) Reflect.defineProperty(holder, name, current);
    else Reflect.deleteProperty(holder, name);
  };
}

/**
 * Reports the use of an object's fields, absent ones too. The object is changed in place, since a Proxy would have
 * another identity and no private fields. So `Object.keys`, and `in` for a field that is there, go unseen. What cannot
 * be watched, such as a frozen object, counts as read.
 */
export function watchFields(target: object, listener: FieldListener): Undo {
  if (types.isProxy(target) || !Object.isExtensible(target)) {
    listener.readAll();
    return () => {};
  }
  const watch = watches.get(target) ?? new FieldWatch(target);
  watch.listeners.add(listener);
  for (const key of watch.fixedKeys) listener.read(key);
  return () => {
    if (watch.listeners.delete(listener) && watch.listeners.size === 0) watch.end();
  };
}

/** Makes a watched object plain again, so that it can be encoded. All of its fields then count as read. */
export function release(target: object): void {
  if (watchCount > 0) watches.get(target)?.release();
}

/** The prototype that the object has when it is not watched. */
export function prototypeOf(target: object): object | null {
  const watch = watchCount > 0 ? watches.get(target) : undefined;
  return watch ? watch.prototype : Object.getPrototypeOf(target);
}

/** The accessors on one object, which all of its listeners share. */
class FieldWatch {
  readonly listeners = new Set<FieldListener>();
  readonly prototype: object | null;
  /** The properties that cannot be replaced by an accessor. */
  readonly fixedKeys: PropertyKey[] = [];
  private readonly undos: Undo[] = [];

  constructor(private readonly target: object) {
    const prototype = (this.prototype = Object.getPrototypeOf(target));
    const isMap = types.isMap(target);
    watches.set(target, this);
    watchCount++;
    if (!isMap) for (const key of Reflect.ownKeys(target)) this.cover(key);
    // Whatever the object does not have itself is asked of its prototype.
    const traps = { getPrototypeOf: () => prototype, ...(isMap ? this.mapTraps() : this.objectTraps()) };
    Object.setPrototypeOf(target, new Proxy(prototype ?? Object.create(null), traps));
  }

  release(): void {
    const listeners = [...this.listeners];
    this.listeners.clear();
    this.end();
    unwatched(() => listeners.forEach((listener) => listener.readAll()));
  }

  end(): void {
    watches.delete(this.target);
    watchCount--;
    for (const undo of this.undos) undo();
    Reflect.setPrototypeOf(this.target, this.prototype);
  }

  private cover(key: PropertyKey): void {
    const { configurable, get, writable } = Object.getOwnPropertyDescriptor(this.target, key)!;
    if (!configurable || writable === false) return void this.fixedKeys.push(key);
    // A getter's value is the input, whatever it is made from. But an earlier watch must hear of the read too.
    const isComputed = get !== undefined && !('isWatcher' in get);
    const watcher: PropertyWatcher = {
      get: (read) => (this.tell('read', key), isComputed ? unwatched(read) : read()),
      beforeSet: () => this.tell('write', key),
    };
    this.undos.push(watchProperty(this.target, key, watcher));
  }

  private objectTraps(): ProxyHandler<object> {
    return {
      get: (prototype, key, receiver) => {
        const isMethod = typeof descriptorOf(prototype, key)?.value === 'function';
        this.tell(isMethod ? 'call' : 'read', key);
        // The value of a getter is the input, whatever it is made from.
        return unwatched(() => Reflect.get(prototype, key, receiver));
      },
      has: (prototype, key) => (this.tell('read', key), Reflect.has(prototype, key)),
      ownKeys: (prototype) => (this.tell('readAll'), Reflect.ownKeys(prototype)),
      set: (prototype, key, value, receiver) => {
        const isSet = Reflect.set(prototype, key, value, receiver);
        if (receiver !== this.target || !Object.hasOwn(receiver, key)) return isSet;
        this.tell('write', key);
        this.cover(key);
        return isSet;
      },
    };
  }

  private mapTraps(): ProxyHandler<object> {
    const events = { get: 'read', has: 'read', set: 'write' } as const;
    return {
      get: (prototype, name, receiver) => {
        const member = Reflect.get(prototype, name, receiver);
        if (!Object.hasOwn(events, name)) return (this.tell('readAll'), member);
        return (key: unknown, ...rest: unknown[]) => {
          this.tell(events[name as keyof typeof events], key);
          return member.call(receiver, key, ...rest);
        };
      },
    };
  }

  private tell(event: Exclude<keyof FieldListener, 'hearsAll'>, key?: unknown): void {
    for (const listener of this.listeners) {
      if (!paused || listener.hearsAll) unwatched(() => listener[event]?.(key as PropertyKey));
    }
  }
}

function isAccessor(holder: object, name: PropertyKey): boolean {
  const descriptor = descriptorOf(holder, name);
  return descriptor !== undefined && !('value' in descriptor);
}

/** The descriptor of a property, own or inherited. */
export function descriptorOf(holder: object | null, name: PropertyKey): PropertyDescriptor | undefined {
  if (holder === null) return undefined;
  return Object.getOwnPropertyDescriptor(holder, name) ?? descriptorOf(Object.getPrototypeOf(holder), name);
}

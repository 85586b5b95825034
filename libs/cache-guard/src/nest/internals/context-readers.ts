import { AsyncLocalStorage } from 'node:async_hooks';
import { types } from 'node:util';
import { Logger } from '@nestjs/common';
import type { AsyncContext } from '../../inputs/async-context.js';
import { Storage } from '../../inputs/storages.js';
import { intercept } from '../../support/intercept.js';
import { hasMethods, isObject, ownValue } from '../../support/objects.js';
import { descriptorOf, resuming, unwatched } from '../../support/watch.js';
import { copyReflected } from './method-info.js';
import type { Patches, Undo } from './patches.js';
import type { Providers } from './providers.js';

const LOG_METHODS = ['log', 'info', 'error', 'warn', 'debug', 'verbose', 'trace', 'fatal'];
/** With `debug`, since a builder of replies may well have `info`, `warn` and `error`. */
const SIGNS_OF_LOGGER = ['debug', 'warn', 'error'];
const CLS_METHODS = ['get', 'has', 'set', 'getId', 'isActive', 'run', 'runWith', 'enter'];

/** The context of each app, since nestjs-cls has one service for the whole process. */
const contexts = new Set<AsyncContext>();

/**
 * Follows the public methods by which loggers and nestjs-cls use the async context. Where they are not found, each use
 * counts as one of the whole store, which can only split more.
 */
export function followContextReaders(providers: Providers, context: AsyncContext, patches: Patches): void {
  const share = (target: object, patch: () => Undo[]): void =>
    patches.share(target, 'readers', () => {
      const undos = patch();
      return () => undos.forEach((undo) => undo());
    });
  share(Logger, () => [Logger, Logger.prototype].flatMap((logger) => silence(logger, LOG_METHODS)));
  for (const [instance, name] of providers.named()) context.values.singletons.set(instance, name);
  patches.apply(() => (contexts.add(context), () => void contexts.delete(context)));
  for (const provider of new Set(providers.values())) {
    if (!isObject(provider) || types.isProxy(provider)) continue;
    if (hasMethods(provider, SIGNS_OF_LOGGER)) {
      // A transient logger has many instances, of which only the class is known.
      const holder: object = Object.hasOwn(provider, 'error') ? provider : Object.getPrototypeOf(provider);
      share(holder, () => silence(holder, LOG_METHODS));
    }
    const isTransactionHost = ownValue(provider, 'transactionInstanceSymbol') !== undefined;
    // In an ES module app the plugin has the CommonJS copy of the service, on the same storage.
    const cls = isTransactionHost ? Object(ownValue(provider, 'cls')) : provider;
    const als = ownValue(cls, 'als');
    if (als instanceof AsyncLocalStorage && hasMethods(cls, CLS_METHODS))
      share(cls, () => followCls(cls, Storage.of(als)));
    if (isTransactionHost) share(provider, () => followTransactionHost(provider, cls));
  }
}

/** With its methods, a field is known even where the caller has no store, and a copy is not taken for a read. */
function followCls(cls: object, storage: Storage): Undo[] {
  storage.rename('nestjs-cls');
  const pathOf = (key: string | symbol): unknown[] => (typeof key === 'symbol' ? [key] : key.split('.'));
  const read = (path: unknown[] | undefined): void => contexts.forEach((each) => each.readField(storage, path));
  const noteCopy = (store: unknown, options?: { ifNested?: string }): void => {
    if (options?.ifNested !== 'override') contexts.forEach((each) => each.copied(storage, store));
  };
  return [
    ...silence(cls, ['getId']),
    ...['get', 'has'].map((name) =>
      intercept(cls, name, (get, [key]) => (key ? (read(pathOf(key)), unwatched(get)) : get())),
    ),
    intercept(cls, 'isActive', (ask) => (read(undefined), unwatched(ask))),
    intercept(cls, 'set', (set, [key]) => {
      contexts.forEach((each) => each.writeField(storage, pathOf(key)));
      return unwatched(set);
    }),
    intercept(cls, 'run', (run, args) => {
      const { store } = storage;
      const callback = args.at(-1) as () => unknown;
      const inside = resuming(() => (noteCopy(store, args[0]), callback()));
      return unwatched(() => run([...args.slice(0, -1), inside]));
    }),
    intercept(cls, 'enter', (enter, [options]) => {
      const { store } = storage;
      unwatched(enter);
      noteCopy(store, options);
    }),
  ];
}

/**
 * The host asks whether there is a store only to find its transaction. All else counts, since an adapter may choose
 * the tenant's database from the store.
 */
function followTransactionHost(host: object, cls: object): Undo[] {
  const view: object = Object.create(cls);
  return [...silence(view, ['isActive']), replaceValue(host, 'cls', view)];
}

/** What these methods read is for a log line or a transaction, and not for the result. A logger may be frozen. */
function silence(target: object, names: readonly string[]): Undo[] {
  return names.flatMap((name) => {
    const { value: method, writable } = descriptorOf(target, name) ?? {};
    if (typeof method !== 'function' || !writable || !Object.isExtensible(target)) return [];
    // A Proxy, and not `intercept`, so that a test's spy is still a spy.
    const silent = new Proxy(method, { apply: (_, self, args) => unwatched(() => Reflect.apply(method, self, args)) });
    copyReflected(silent, method);
    return replaceValue(target, name, silent);
  });
}

/** The undo leaves alone a value that other code has put there since. */
function replaceValue(target: object, name: string, value: unknown): Undo {
  const own = Object.getOwnPropertyDescriptor(target, name);
  Reflect.set(target, name, value);
  return () => {
    if (Reflect.get(target, name) !== value) return;
    if (own) Object.defineProperty(target, name, own);
    else Reflect.deleteProperty(target, name);
  };
}

// A batcher sends one statement for many callers, in the async context of the first. Tracking would take it for that
// caller's alone. A DataLoader also remembers rows, where no invalidation reaches them.
import type { ParentLoad } from '../core/model/parent-load.js';
import { Batch, BatchScope, type OnlyFor, type Taker } from '../core/scope/batch-scope.js';
import { intercept, type Interceptor } from '../support/intercept.js';
import { importableFiles, loadedFiles, loadModule, requireModule } from './discovery.js';
import type { DatabaseHooks } from './hooks.js';

const DATALOADER = /[\\/]node_modules[\\/]dataloader[\\/]index\.js$/;
/** A generated client may have a copy beside it. */
const PRISMA_RUNTIME = /prisma.*[\\/]runtime[\\/]client\.js$/;
/** The least that Prisma 6 and 7 make a client of. It connects only when it is used. */
const EMPTY_PRISMA_SCHEMA = {
  activeProvider: 'postgresql',
  runtimeDataModel: { models: {} },
  parameterizationSchema: { strings: [], graph: 'AAAA' },
  generator: { config: { engineType: 'client' } },
  inlineDatasources: {},
  dirname: '',
  relativePath: '',
};

/** What merges a Prisma client's calls of `findUnique`. */
export interface PrismaBatcher {
  readonly options: object;
  request(request: unknown): unknown;
}

interface PrismaRuntime {
  getPrismaClient(schema: object): new (options: object) => { _requestHandler: { dataloader: PrismaBatcher } };
}

interface DataLoader {
  readonly _cacheMap?: { readonly size?: number; get(key: unknown): object | undefined } | null;
  /** The batch that the last `load` went into. */
  readonly _batch?: { readonly keys: object } | null;
  _cacheKeyFn(key: unknown): unknown;
}

/** Where a remembered row came from. */
interface Origin {
  /** The load that asked for it. */
  readonly load?: ParentLoad | undefined;
  /** The batch of another DataLoader that asked for it. */
  readonly asker?: Batch | undefined;
  /** The last invalidation before it was asked for. */
  readonly at: number;
  /** The batch that read it. */
  readonly batch?: Batch | undefined;
}

const UNKNOWN_ORIGIN: Origin = { at: 0 };
const OLD_ROW =
  'A result is not cached, since it holds a row that a DataLoader may have read before an invalidation. Call a @CacheableMany method there instead.';

/** The batchers that belong to one load. */
const separateBatchers = new WeakSet<PrismaBatcher>();

// All apps in the process share these three, so that a DataLoader which outlives an app is not wrapped again.
const batchScope = new BatchScope();
const wrappedLoaders = new WeakSet<DataLoader>();
/** Each batch, by the array of keys that its batch function is given. */
const batches = new WeakMap<object, Batch>();

/** Hooks into the batchers that the app has loaded or could load, since no provider may show them. */
export async function findBatchers(hooks: DatabaseHooks): Promise<void> {
  const files = hooks.tracking.isOn ? loadedFiles() : [];
  for (const file of [...files.filter((name) => DATALOADER.test(name)), ...importableFiles('dataloader')]) {
    hooks.attempt('dataloader', () => watchDataLoaders((requireModule(file) as () => void).prototype, hooks));
  }
  if (!hooks.tracking.isOn) return;
  const required = files.filter((name) => PRISMA_RUNTIME.test(name));
  for (const file of required.length > 0 ? required : importableFiles('@prisma/client/runtime/client.mjs')) {
    try {
      // Only a client shows the batcher's class.
      const Client = ((await loadModule(file)) as PrismaRuntime).getPrismaClient(EMPTY_PRISMA_SCHEMA);
      separatePrismaLoads(new Client({ adapter: { provider: 'postgres' } })._requestHandler.dataloader, hooks);
    } catch {
      // Another version's batcher is found through the app's own client.
    }
  }
}

/** Gives each tracked load its own batchers of this class, so that `findUnique` merges only the calls of one load. */
export function separatePrismaLoads(example: PrismaBatcher, hooks: DatabaseHooks): void {
  const Batcher = example.constructor as new (options: object) => PrismaBatcher;
  const byLoad = new WeakMap<ParentLoad, Map<PrismaBatcher, PrismaBatcher>>();
  hooks.intercept(Batcher.prototype, 'request', (proceed, [request], shared: PrismaBatcher) => {
    const load = hooks.tracking.reader();
    if (!load || separateBatchers.has(shared)) return proceed();
    const batchers = byLoad.get(load) ?? new Map<PrismaBatcher, PrismaBatcher>();
    const own = batchers.get(shared) ?? new Batcher(shared.options);
    byLoad.set(load, batchers.set(shared, own));
    separateBatchers.add(own);
    return own.request(request);
  });
}

/** Leaves a load untracked if it uses a DataLoader that other code has used too, and may have filled with old rows. */
function checkOwner(
  loader: DataLoader,
  users: WeakMap<DataLoader, ParentLoad | 'several'>,
  hooks: DatabaseHooks,
): void {
  const reader = hooks.tracking.reader();
  // It may have been filled before start-up, or through a `cacheMap` that it shares.
  const user = users.get(loader) ?? (loader._cacheMap && loader._cacheMap.size !== 0 ? 'several' : reader);
  const isOwn = reader !== undefined && user === reader;
  users.set(loader, isOwn ? reader : 'several');
  if (!isOwn) hooks.untracked('it uses a DataLoader that other code has used too');
}

/** With or without tracking, a row that a DataLoader remembers from before an invalidation is for its caller alone. */
function watchDataLoaders(prototype: object, hooks: DatabaseHooks): void {
  const users = new WeakMap<DataLoader, ParentLoad | 'several'>();
  const origins = new WeakMap<object, Origin>();
  let isUsedInLoads = false;
  for (const name of ['load', 'prime']) {
    hooks.intercept(prototype, name, (proceed, [key], loader: DataLoader) => {
      if (hooks.tracking.isOn) checkOwner(loader, users, hooks);
      const { load } = hooks;
      // Following rows is costly, so it begins when a load first uses a DataLoader. Earlier rows count as old.
      isUsedInLoads ||= load !== undefined;
      // DataLoader refuses a missing key with an error of its own.
      if (!isUsedInLoads || key === undefined || key === null) return proceed();
      const [asker, at] = [batchScope.current, hooks.transactions.invalidator.lastChangeAt];
      const cacheKey = loader._cacheMap && loader._cacheKeyFn(key);
      const known = loader._cacheMap?.get(cacheKey);
      const result = proceed();
      const added = !known && loader._cacheMap?.get(cacheKey);
      if (name === 'prime') {
        // Nothing says when a primed row was read.
        if (added) origins.set(added, { load, asker, at: 0 });
        return result;
      }
      const origin = known ? (origins.get(known) ?? UNKNOWN_ORIGIN) : { load, asker, at, batch: lastBatchOf(loader) };
      if (added) origins.set(added, origin);
      for (const taker of [load, asker]) {
        if (!taker) continue;
        if (origin.at < at && taker !== origin.asker) giveOldRow(taker, origin.load ?? 'nobody', hooks);
        // The row may be made from an old one, which its batch has taken already or is yet to take.
        if (origin.batch?.onlyFor) giveOldRow(taker, origin.batch.onlyFor, hooks);
        origin.batch?.takers?.add(taker);
      }
      return result;
    });
  }
}

/** The batch that the loader's last key went into. Its batch function will run in `batchScope`. */
function lastBatchOf(loader: DataLoader): Batch | undefined {
  const keys = loader._batch?.keys;
  if (!keys) return undefined;
  if (!batches.has(keys)) batches.set(keys, new Batch());
  if (!wrappedLoaders.has(loader)) {
    wrappedLoaders.add(loader);
    intercept(loader, '_batchLoadFn', runBatch);
  }
  return batches.get(keys);
}

function runBatch(proceed: Parameters<Interceptor>[0], [keys]: object[]): unknown {
  const batch = batches.get(keys!);
  return batch ? batchScope.run(batch, proceed) : proceed();
}

/** Keeps each load that gets an old row, directly or through batches, from being stored. `onlyFor` is spared. */
function giveOldRow(first: Taker, onlyFor: OnlyFor, hooks: DatabaseHooks): void {
  // The loop also visits what is added to the set meanwhile.
  const takers = new Set([first]);
  for (const taker of takers) {
    if (taker instanceof Batch) {
      for (const next of taker.takeOldRow(onlyFor)) takers.add(next);
    } else if (taker !== onlyFor) {
      taker.markUncommitted(undefined);
      hooks.log.warnOnce('old row of a DataLoader', OLD_ROW);
    }
  }
}

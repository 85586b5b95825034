// A batcher sends one statement for many callers, in the async context of the first. Tracking would take it for that
// caller's alone. A DataLoader also remembers rows, where no invalidation reaches them.
import type { ParentLoad } from '../core/model/parent-load.js';
import { importableFiles, loadedFiles, loadModule, requireModule } from './modules.js';
import type { Watcher } from './watcher.js';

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
  _cacheKeyFn(key: unknown): unknown;
}

const UNKNOWN_ORIGIN = { load: undefined, at: 0 };

/** The batchers that belong to one load. */
const separateBatchers = new WeakSet<PrismaBatcher>();

/** Hooks into the batchers that the app has loaded or could load, since no provider may show them. */
export async function findBatchers(watcher: Watcher): Promise<void> {
  const files = watcher.tracking.isOn ? loadedFiles() : [];
  for (const file of [...files.filter((name) => DATALOADER.test(name)), ...importableFiles('dataloader')]) {
    watcher.attempt('dataloader', () => watchDataLoaders((requireModule(file) as () => void).prototype, watcher));
  }
  if (!watcher.tracking.isOn) return;
  const required = files.filter((name) => PRISMA_RUNTIME.test(name));
  for (const file of required.length > 0 ? required : importableFiles('@prisma/client/runtime/client.mjs')) {
    try {
      // Only a client shows the batcher's class.
      const Client = ((await loadModule(file)) as PrismaRuntime).getPrismaClient(EMPTY_PRISMA_SCHEMA);
      separatePrismaLoads(new Client({ adapter: { provider: 'postgres' } })._requestHandler.dataloader, watcher);
    } catch {
      // Another version's batcher is found through the app's own client.
    }
  }
}

/** Gives each tracked load its own batchers of this class, so that `findUnique` merges only the calls of one load. */
export function separatePrismaLoads(example: PrismaBatcher, watcher: Watcher): void {
  const Batcher = example.constructor as new (options: object) => PrismaBatcher;
  const byLoad = new WeakMap<ParentLoad, Map<PrismaBatcher, PrismaBatcher>>();
  watcher.intercept(Batcher.prototype, 'request', (proceed, [request], shared: PrismaBatcher) => {
    const load = watcher.tracking.reader();
    if (!load || separateBatchers.has(shared)) return proceed();
    const batchers = byLoad.get(load) ?? new Map<PrismaBatcher, PrismaBatcher>();
    const own = batchers.get(shared) ?? new Batcher(shared.options);
    byLoad.set(load, batchers.set(shared, own));
    separateBatchers.add(own);
    return own.request(request);
  });
}

/** Leaves a load untracked if it uses a DataLoader that other code has used too, and may have filled with old rows. */
function checkOwner(loader: DataLoader, users: WeakMap<DataLoader, ParentLoad | 'several'>, watcher: Watcher): void {
  const reader = watcher.tracking.reader();
  // It may have been filled before start-up, or through a `cacheMap` that it shares.
  const user = users.get(loader) ?? (loader._cacheMap && loader._cacheMap.size !== 0 ? 'several' : reader);
  const isOwn = reader !== undefined && user === reader;
  users.set(loader, isOwn ? reader : 'several');
  if (!isOwn) watcher.untracked('it uses a DataLoader that other code has used too');
}

/** With or without tracking, a row that a DataLoader remembers from before an invalidation is for its caller alone. */
function watchDataLoaders(prototype: object, watcher: Watcher): void {
  const users = new WeakMap<DataLoader, ParentLoad | 'several'>();
  /** Who asked for each remembered row, and after which invalidation. */
  const origins = new WeakMap<object, { load: ParentLoad | undefined; at: number }>();
  for (const name of ['load', 'prime']) {
    watcher.intercept(prototype, name, (proceed, [key], loader: DataLoader) => {
      if (watcher.tracking.isOn) checkOwner(loader, users, watcher);
      // DataLoader refuses such a key with an error of its own.
      if (key === undefined || key === null) return proceed();
      const { load, lastInvalidation: at } = watcher;
      const remembered = (): object | undefined => loader._cacheMap?.get(loader._cacheKeyFn(key));
      const [old, result] = [remembered(), proceed()];
      const row = old ?? remembered();
      if (row && !old) origins.set(row, { load, at });
      const origin = old && name === 'load' ? (origins.get(old) ?? UNKNOWN_ORIGIN) : undefined;
      if (origin && origin.load !== load && origin.at < at) watcher.tookOldRow();
      return result;
    });
  }
}

import { createRequire } from 'node:module';
import type { ParentLoad } from '../../core/model/parent-load.js';
import type { Watcher } from './watcher.js';

// A batcher sends one statement for many callers, in the async context of the first. Tracking would take it for that
// caller's alone.

const DATALOADER = /[\\/]node_modules[\\/]dataloader[\\/]index\.js$/;

interface PrismaBatcher {
  readonly options: object;
  request(request: unknown): unknown;
}

/** Gives each tracked load a batcher of its own, so that `findUnique` merges only the calls of one load. */
export function separatePrismaLoads(shared: PrismaBatcher, watcher: Watcher): void {
  const Batcher = shared.constructor as new (options: object) => PrismaBatcher;
  const batchers = new WeakMap<ParentLoad, PrismaBatcher>();
  watcher.intercept(shared, 'request', (proceed, [request]) => {
    const load = watcher.tracking.reader();
    if (!load) return proceed();
    if (!batchers.has(load)) batchers.set(load, new Batcher(shared.options));
    return batchers.get(load)!.request(request);
  });
}

/** Leaves a load untracked if it uses a DataLoader that other code has used too, and may have filled with old rows. */
export function watchDataLoaders(watcher: Watcher): void {
  const load: NodeRequire | undefined = createRequire(process.execPath);
  for (const file of Object.keys(load?.cache ?? {}).filter((name) => DATALOADER.test(name))) {
    const { prototype } = load(file) as { prototype: object };
    const users = new WeakMap<object, ParentLoad | 'several'>();
    const use = (proceed: () => unknown, _args: unknown[], loader: object): unknown => {
      const reader = watcher.tracking.reader();
      const isOwn = reader !== undefined && (users.get(loader) ?? reader) === reader;
      users.set(loader, isOwn ? reader : 'several');
      if (!isOwn) watcher.untracked('it uses a DataLoader that it has not made itself');
      return proceed();
    };
    watcher.attempt('dataloader', () => ['load', 'prime'].forEach((name) => watcher.intercept(prototype, name, use)));
  }
}

import { separatePrismaLoads, type PrismaBatcher } from './batchers.js';
import type { DatabaseLibrary } from './library.js';
import { watchPrisma } from './transactions/prisma.js';
import { holds } from './marks.js';

interface PrismaClient {
  readonly _requestHandler: { unpack(response: object, path: string[]): object; readonly dataloader: PrismaBatcher };
  readonly _activeProvider?: string;
  readonly _engineConfig?: { readonly adapter?: { readonly adapterName?: string }; readonly compilerWasm?: unknown };
}

/** Prisma: a client, or one that `$extends` made. Its rows are plain, but for their Decimals. */
export const prisma: DatabaseLibrary<PrismaClient> = {
  name: 'Prisma',
  clientOf(candidate) {
    const isBase = holds(candidate, '_extensions', '_originalClient', '_requestHandler');
    return isBase || holds(candidate, '_extensions', '_appliedParent') ? (candidate as PrismaClient) : undefined;
  },
  classesOf(client) {
    // The client does not show its Decimal class, but makes one of it from this response.
    const decimal = client._requestHandler.unpack({ result: { $type: 'Decimal', value: '0' } }, []);
    return [{ type: decimal.constructor }];
  },
  // The extension for read replicas adds this method.
  hasReplicas: (client) => '$replica' in client,
  hidesPostgres({ _activeProvider: provider = 'postgresql', _engineConfig: engine }) {
    // The native engine of Prisma 6 calls an adapter from another thread, outside the caller's async context.
    const isSeen = engine?.adapter?.adapterName === '@prisma/adapter-pg' && engine.compilerWasm;
    const cure = 'Use @prisma/adapter-pg, on Prisma 6 with engineType = "client"';
    return provider.startsWith('postgres') && !isSeen ? cure : undefined;
  },
  otherSqlOf: ({ _activeProvider: provider = 'postgresql', _requestHandler: handler }) =>
    /^(postgres|mongodb)/.test(provider) ? undefined : [handler, 'request'],
  watch(client, watcher) {
    watchPrisma(client, watcher);
    if (watcher.tracking.isOn) separatePrismaLoads(client._requestHandler.dataloader, watcher);
  },
};

/** Prisma 8: the client of `@prisma/orm-postgres`. The driver's adapter sees its savepoints. */
export const prisma8: DatabaseLibrary = {
  name: 'Prisma',
  clientOf: (candidate) => (holds(candidate, 'orm', 'sql', 'runtime', 'transaction') ? candidate : undefined),
  classesOf: () => [],
  watch: (client, watcher) => watcher.intercept(client, 'transaction', (call, args) => watcher.transaction(call, args)),
};

import { separatePrismaLoads, type PrismaBatcher } from './batchers.js';
import type { DatabaseLibrary } from './hooks.js';
import { holds } from './discovery.js';

interface PrismaClient {
  readonly _originalClient: object;
  readonly _requestHandler: { unpack(response: object, path: string[]): object; readonly dataloader: PrismaBatcher };
  readonly _activeProvider?: string;
  readonly _engineConfig?: { readonly adapter?: { readonly adapterName?: string }; readonly compilerWasm?: unknown };
}

/** These never begin a transaction. Several calls of `findUnique` may be sent in one. */
const READS = /^(findMany|findFirst.*|count|aggregate|groupBy|queryRaw)$/;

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
  watch({ _originalClient: original, _requestHandler: handler }, hooks) {
    // Clients that `$extends` made inherit this method. So does that of a transaction, which has no `$connect`.
    hooks.intercept(original, '$transaction', (call, args, self) =>
      self.$connect ? hooks.transaction(call, args) : hooks.transactions.run(call),
    );
    // A nested write begins a transaction of its own, in which no code of the app runs.
    hooks.intercept(original, '_request', (request, [{ action }]) =>
      READS.test(action) ? request() : request().finally(hooks.expectBegin()),
    );
    if (hooks.tracking.isOn) separatePrismaLoads(handler.dataloader, hooks);
  },
};

/** Prisma 8: the client of `@prisma/orm-postgres`. The driver's adapter sees its savepoints. */
export const prisma8: DatabaseLibrary = {
  name: 'Prisma',
  clientOf: (candidate) => (holds(candidate, 'orm', 'sql', 'runtime', 'transaction') ? candidate : undefined),
  watch: (client, hooks) => hooks.intercept(client, 'transaction', (call, args) => hooks.transaction(call, args)),
};

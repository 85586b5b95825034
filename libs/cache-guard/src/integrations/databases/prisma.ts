import type { DatabaseLibrary } from './library.js';
import { watchPrisma } from './transactions/prisma.js';
import { holds } from './marks.js';

interface PrismaClient {
  readonly _requestHandler: { unpack(response: object, path: string[]): object };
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
  watch: watchPrisma,
};

/** Prisma 8: the client of `@prisma/orm-postgres`. The driver's adapter sees its savepoints. */
export const prisma8: DatabaseLibrary = {
  name: 'Prisma',
  clientOf: (candidate) => (holds(candidate, 'orm', 'sql', 'runtime', 'transaction') ? candidate : undefined),
  classesOf: () => [],
  watch: (client, watcher) => watcher.intercept(client, 'transaction', (call, args) => watcher.transaction(call, args)),
};

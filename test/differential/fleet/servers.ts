import { MariaDbServer } from '../../../tools/mariadb/mariadb-server.js';
import { PostgresServer } from '../../../tools/postgres/postgres-server.js';
import type { Urls } from './databases.js';

/** Runs `work` with a PostgreSQL and a MariaDB, which any number of fleets can share. */
export async function withServers<T>(work: (servers: Urls) => Promise<T>): Promise<T> {
  const starting = [PostgresServer.start(), MariaDbServer.start()] as const;
  try {
    const [postgres, mariadb] = await Promise.all(starting);
    return await work({ postgres: postgres.url, mariadb: mariadb.url });
  } finally {
    await Promise.allSettled(starting.map(async (server) => (await server).stop()));
  }
}

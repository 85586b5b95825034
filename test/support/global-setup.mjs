import { findMariaDbCommand } from '../../build/tools/mariadb/mariadb-binary.js';
import { findPgBouncerBinary } from '../../build/tools/postgres/pgbouncer.js';
import { findPostgresBinaries } from '../../build/tools/postgres/postgres-binaries.js';
import { findRedisBinary } from '../../build/tools/redis/redis-binary.js';

/** Provides the servers once, before any test's time limit is running. Without Redis, the run stops here. */
export default async function provideServers() {
  await findRedisBinary();
  // Few specs need a database, and those say how to install the one that is missing.
  await Promise.allSettled([findPostgresBinaries(), findPgBouncerBinary(), findMariaDbCommand()]);
}

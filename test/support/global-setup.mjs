import { findRedisBinary } from '../../build/tools/redis/redis-binary.js';

/** Provides Redis once, before any test's time limit is running. Without one, the run stops here. */
export default async function provideRedis() {
  await findRedisBinary();
}

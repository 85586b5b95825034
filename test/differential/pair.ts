import { startSingle } from '../support/topologies.js';
import { AppProcess } from './app-process.js';
import type { Settings } from './app/settings.js';

/** The same app twice. */
export type Pair = Record<'cached' | 'plain', AppProcess>;

/** Runs `work` on the app with a version of the cache and a Redis of its own, and on the app without. */
export async function withPair<T>(
  platform: Settings['platform'],
  cache: Settings['cache'],
  work: (pair: Pair) => Promise<T>,
): Promise<T> {
  const topology = await startSingle();
  const redis = topology.address as string;
  const [cached, plain] = [new AppProcess(), new AppProcess()];
  try {
    await Promise.all([cached.start({ platform, cache, redis }), plain.start({ platform, cache: 'none', redis })]);
    return await work({ cached, plain });
  } finally {
    await Promise.all([cached.stop(), plain.stop()]);
    await topology.stop();
  }
}

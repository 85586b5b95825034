import type { Environment } from '../../core/cache.js';
import { SystemClock } from '../../support/clock.js';
import { Log } from '../../support/log.js';

/** What the library's errors call the command. */
export const WHERE = 'cache-guard';

/** What the library is given in place of a Nest app. */
export function environmentOf(warn: (message: string) => void): Environment {
  return { clock: new SystemClock(), random: Math.random, log: new Log({ log: () => undefined, warn }) };
}

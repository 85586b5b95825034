import { CacheGuardError } from '../../support/errors.js';
import type { Log } from '../../support/log.js';

/** Reports a value or an argument that cannot be cached, as `onUncacheable` says. */
export class Uncacheable {
  constructor(
    private readonly mode: 'log' | 'throw',
    private readonly log: Log,
  ) {}

  /** Throws, or warns once for each `topic`. */
  report(topic: string, message: string): void {
    if (this.mode === 'throw') throw new CacheGuardError('UNCACHEABLE', message);
    this.log.warnOnce(topic, message);
  }
}

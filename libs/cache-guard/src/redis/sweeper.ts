import { attempt } from './link.js';
import { SWEEP } from './namespace-scripts.js';
import type { Namespace } from './namespace.js';
import type { Session } from './session.js';

/** Frees the memory of the entries that a `clear` has made invalid, in the background and a little at a time. */
export class Sweeper {
  private running = false;
  private wanted: Session | undefined;

  constructor(private readonly namespace: Namespace) {}

  /** Starts a sweep, or asks for one more after that under way. */
  async sweep(session: Session): Promise<void> {
    this.wanted = session;
    if (this.running) return;
    this.running = true;
    while (this.wanted) {
      const next = this.wanted;
      this.wanted = undefined;
      await attempt(next, () => this.sweepOnce(next));
    }
    this.running = false;
  }

  private async sweepOnce(session: Session): Promise<void> {
    const { namespace } = this;
    for (const primary of session.primaries()) {
      let cursor = '0';
      do {
        const scan = primary.scan(cursor, 'MATCH', namespace.keys.entryPattern, 'COUNT', 500);
        const [next, keys] = await session.watchOpening(scan);
        await Promise.all(keys.map((key) => session.enqueue(SWEEP, { key, fields: namespace.epoch })));
        cursor = next;
      } while (cursor !== '0' && !session.ended);
    }
  }
}

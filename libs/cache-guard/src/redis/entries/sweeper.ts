import { attempt } from '../connection/connection-manager.js';
import { SWEEP } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';
import type { Connection } from '../connection/connection.js';

/** Frees the memory of the entries that a `clear` has made invalid, in the background and a little at a time. */
export class Sweeper {
  private running = false;
  private wanted: Connection | undefined;

  constructor(private readonly namespace: Namespace) {}

  /** Starts a sweep, or asks for one more after that under way. */
  async sweep(connection: Connection): Promise<void> {
    this.wanted = connection;
    if (this.running) return;
    this.running = true;
    while (this.wanted) {
      const next = this.wanted;
      this.wanted = undefined;
      await attempt(next, () => this.sweepOnce(next));
    }
    this.running = false;
  }

  private async sweepOnce(connection: Connection): Promise<void> {
    const { namespace } = this;
    for (const primary of connection.primaries()) {
      let cursor = '0';
      do {
        const scan = primary.scan(cursor, 'MATCH', namespace.keys.entryPattern, 'COUNT', 500);
        const [next, keys] = await connection.watchOpening(scan);
        await Promise.all(keys.map((key) => connection.enqueue(SWEEP, { key, fields: namespace.epoch })));
        cursor = next;
      } while (cursor !== '0' && !connection.ended);
    }
  }
}

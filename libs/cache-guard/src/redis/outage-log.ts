import type { Log } from '../support/log.js';
import { nameOf, type Shard } from './connection/router.js';
import { causeOf, isSetupError } from './connection/errors.js';

/** A cause may name a request or a time, and so be new at each attempt. */
const MOST_CAUSES = 5;

/** Logs one line when an outage begins and one when it ends, and between them only a cause that somebody must mend. */
export class OutageLog {
  /** The causes that were logged in this outage. */
  private readonly causes = new Set<string>();
  private lacksShard = false;

  constructor(private readonly log: Log) {}

  away(trouble: unknown): void {
    const cause = trouble === undefined ? "the namespace's primary has changed" : causeOf(trouble);
    if (this.causes.size === 0) {
      this.log.warn(`Redis is away (${cause}). Until it returns, L1 and the loaders answer and changes are queued.`);
      this.causes.add(cause);
    } else if (isSetupError(trouble) && !this.causes.has(cause) && this.causes.size < MOST_CAUSES) {
      this.log.warn(`Redis is still away (${cause}).`);
      this.causes.add(cause);
    }
  }

  /** `troubled` is a shard that is away, if there is one. */
  up(troubled: Shard | undefined, isWhole: boolean): void {
    if (this.causes.size > 0) this.log.info('Redis is back, and gets the changes that were made meanwhile.');
    this.causes.clear();
    if (troubled && !this.lacksShard) {
      const what = `The Redis shard ${nameOf(troubled.address!)} is away (${causeOf(troubled.trouble)})`;
      this.log.warn(`${what}. Until it returns, L1 and the loaders answer for its keys.`);
    } else if (isWhole && this.lacksShard) {
      this.log.info('Every Redis shard is back.');
    }
    this.lacksShard = troubled !== undefined || (this.lacksShard && !isWhole);
  }
}

import { EntryResult, type CacheResult } from '../model/cache-result.js';
import type { Policy } from '../policy/policy.js';
import type { Read } from '../model/read-request.js';

/**
 * The last read that went to Redis, which identical calls may follow in place of each taking the whole way.
 * A waiting read is many objects, and in a burst of thousands, collecting those would delay the one load.
 */
export class Lead {
  constructor(
    private readonly read: Read<unknown>,
    private readonly audience: string,
    private readonly answer: Promise<CacheResult>,
  ) {}

  /** Whether a read's answer depends on nothing but its entry and its policy, so that others could follow it. */
  static suits({ isLookingUp, parent, policy }: Read<unknown>): boolean {
    return isLookingUp && !parent && policy.memory && !policy.fallback;
  }

  /** Whether a call is the same as this read, and no invalidation has come between the two. */
  takes(key: string, audience: string | undefined, policy: Policy, position: number): boolean {
    const { read } = this;
    const isSame = read.policy === policy && read.address.key === key && this.audience === audience;
    return isSame && read.isLookingUp && read.askedAt === position;
  }

  /** The follower's own value; or that of `loadAlone`, if the lead's value cannot be shared. */
  follow(loadAlone: () => Promise<unknown>): Promise<unknown> {
    this.read.callers++;
    return this.answer.then((answer) => {
      if (answer instanceof EntryResult) return answer.take();
      return answer.snapshot ? answer.snapshot.copy() : loadAlone();
    });
  }
}

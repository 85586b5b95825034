import type { VariantInfo } from '../../core/model/variant-info.js';
import type { KnownCode } from '../../core/tiers/shared-tier.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { Browser, Page } from './browser.js';
import { isLive, timesLeft, type Finding } from './finding.js';

/** The entries in Redis that a read would serve, for the service. Trouble cuts a list short, and is logged. */
export class LiveEntries {
  constructor(
    private readonly browser: Browser,
    private readonly code: KnownCode,
    private readonly log: Log,
  ) {}

  /** The key of each entry, and so once for each variant. */
  async *keysFrom(prefix: string): AsyncGenerator<string> {
    for await (const found of this.liveIn(this.browser.from(prefix), 'keys')) yield* found.map(({ key }) => key);
  }

  async *variantsOf(key: string): AsyncGenerator<VariantInfo> {
    for await (const found of this.liveIn(this.browser.of(key, 'live'), 'inspect')) yield* found.map(infoOf);
  }

  private async *liveIn(pages: AsyncIterable<Page>, method: string): AsyncGenerator<Finding[]> {
    try {
      for await (const { entries } of pages)
        yield entries.filter((found) => isLive(found) && this.code.accepts(found.entry!.code));
    } catch (error) {
      this.log.warn(`${method}() has left out part of Redis. ${messageOf(error)}.`);
    }
  }
}

function infoOf({ variant, state, bytes, entry }: Finding): VariantInfo {
  return {
    variant,
    state: state as VariantInfo['state'],
    ageMs: Math.round(entry!.ageMs),
    expiresInMs: Math.round(timesLeft(entry!).expiresInMs),
    tags: [...entry!.tags],
    bytes,
    inMemory: false,
    inRedis: true,
  };
}

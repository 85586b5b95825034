import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../core/model/change.js';
import type { Availability } from './availability.js';
import type { RedisBloomStore } from './bloom/redis-bloom-store.js';
import type { Checkpoints } from './bus/checkpoints.js';
import type { Heartbeat } from './bus/heartbeat.js';
import type { Journal } from './bus/journal.js';
import type { Outbox } from './bus/outbox.js';
import type { Publisher } from './bus/publisher.js';
import type { Replay } from './bus/replay.js';
import { checkHistory } from './connection/probe.js';
import type { Router, Shard } from './connection/router.js';
import type { Leases } from './entries/leases.js';
import { PULSE_MS } from './pulse.js';

/** In one pulse. More would take the time that a long queue of loads needs to get shorter. */
const MOST_RENEWALS = { whole: 20_000, sharded: 1000 };
/** How long `close` waits for a Redis that is away, if there are changes for it. */
const LAST_TRY_MS = 1000;
const LAST_TRY_POLL_MS = 10;

interface Parts {
  readonly router: Router;
  readonly availability: Availability;
  readonly heartbeat: Heartbeat;
  readonly leases: Leases;
  readonly journal: Journal;
  readonly outbox: Outbox;
  readonly publisher: Publisher;
  readonly replay: Replay;
  readonly checkpoints: Checkpoints;
}

/** What the tier does by itself: at each pulse, when a shard comes back, and at the end. */
export class Upkeep {
  /** The Bloom filters by name, which queue additions of their own. */
  readonly filters = new Map<string, RedisBloomStore>();
  private isChecking = false;

  constructor(private readonly parts: Parts) {}

  /** How many changes and additions wait for Redis. */
  get outboxSize(): number {
    return [...this.filters.values()].reduce((size, { outboxSize }) => size + outboxSize, this.parts.outbox.size);
  }

  /** Sends what Redis has missed, as far as it can be reached. */
  catchUp(): void {
    const { availability, leases, publisher, replay, checkpoints } = this.parts;
    for (const filter of this.filters.values()) void filter.catchUp();
    if (availability.state !== 'up') return;
    leases.releaseOrphans();
    replay.run();
    publisher.flush();
    void checkpoints.update(false);
  }

  /** Unless it `isDue`, it sends only what Redis has missed. */
  async pulse(isDue: boolean): Promise<void> {
    const { router, availability, heartbeat, leases, journal, checkpoints } = this.parts;
    leases.renew(router.isSharded ? MOST_RENEWALS.sharded : MOST_RENEWALS.whole);
    this.catchUp();
    if (availability.state !== 'up') return;
    const beating = isDue && heartbeat.beat();
    if (this.isChecking) return;
    journal.age(PULSE_MS, router.isWhole);
    if (!isDue) return;
    this.isChecking = true;
    await Promise.all([beating, checkpoints.update(true), ...router.shards.map((shard) => this.check(shard))]);
    this.isChecking = false;
    const isForAwayShard = (change: Change): boolean => !router.shardOfChange(change)?.ready;
    if (availability.state === 'up') journal.forget(router.isWhole ? undefined : isForAwayShard);
  }

  /** Sends all that is still to be sent, with one last try for a Redis that is away. */
  async finish(): Promise<void> {
    const { router, availability, leases, publisher, replay, checkpoints } = this.parts;
    replay.hurry();
    // This tick's batches go out first: released leases, and changes that nobody awaited.
    await nextTurn();
    await publisher.drain();
    if (this.outboxSize > 0) availability.reconnect();
    for (const end = performance.now() + LAST_TRY_MS; this.outboxSize > 0 && performance.now() < end;) {
      this.catchUp();
      await Promise.all([publisher.drain(), sleep(LAST_TRY_POLL_MS)]);
    }
    await Promise.all([
      leases.drain(),
      availability.state === 'up' && checkpoints.update(true),
      ...router.shards.map((shard) => replay.raiseOwnWatermark(shard)),
    ]);
  }

  private async check(shard: Shard): Promise<void> {
    // A Cluster node may be demoted and promoted again with its connections open.
    await Promise.all([
      this.parts.replay.raiseOwnWatermark(shard),
      shard.address && shard.ready && checkHistory(shard.ready),
    ]);
  }
}

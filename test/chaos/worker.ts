// One instance: a child process that reads and writes at random, and reports all that it does.
import { setTimeout as sleep } from 'node:timers/promises';
import type { CacheGuardEvent, CacheGuardService } from 'nestjs-cache-guard';
import { now, parent } from '../support/peer.js';
import type { RedisAddress } from '../support/redis-address.js';
import type { Entry } from './history.js';
import type { Coordinator } from './instances.js';
import { markedWrites } from './marks.js';
import { Random } from './random.js';
import { Reader, SOURCE_ERROR } from './reader.js';
import { Site } from './site.js';
import { OPERATIONS, tenants, Workload } from './workload.js';
import { Writer } from './writer.js';

const LANES = 16;
const PAUSE_MS = 8;

const entries: Entry[] = [];
let cache: CacheGuardService;
let site: Site;
let instance: number;
let verifies = false;
let stopping = false;
let mayClear = false;
let alarms = 0;

function noteUnhandled(reason: unknown): void {
  entries.push({ type: 'failure', instance, at: now(), message: `unhandled rejection: ${reason}` });
}

function observe(event: CacheGuardEvent): void {
  if (event.type === 'connection') entries.push({ type: 'away', instance, at: now(), away: event.state === 'away' });
  if (event.type !== 'invalidation') return;
  if (verifies && cache.stats().staleFound > alarms) {
    alarms++;
    entries.push({ type: 'alarm', instance, at: now(), key: event.keys[0]! });
  }
  if (event.origin === 'local') return;
  for (const id of markedWrites([...event.keys, ...event.tags]))
    entries.push({ type: 'heard', instance, id, at: now() });
}

async function runLane(random: Random): Promise<void> {
  const reader = new Reader(cache, site, coordinator, instance, entries);
  const workload = new Workload(cache, reader, new Writer(cache, coordinator), random);
  while (!stopping) {
    const operation = random.weighted(OPERATIONS);
    if (operation === 'clear' && !mayClear) continue;
    await workload.run(operation).catch((error) => {
      if (error !== SOURCE_ERROR)
        entries.push({ type: 'failure', instance, at: now(), message: `${operation}: ${error}` });
    });
    if (random.below(4) === 0) await sleep(random.below(2 * PAUSE_MS));
  }
}

const report = () => coordinator.call('record', entries.splice(0));

const methods = {
  /** Works until `stop`. */
  async run(number: number, address: RedisAddress, seed: number, verify: number) {
    instance = number;
    verifies = verify > 0;
    process.on('unhandledRejection', noteUnhandled);
    site = await Site.start(address, tenants, verify);
    cache = site.cache;
    entries.push({ type: 'away', instance, at: now(), away: cache.stats().redis !== 'up' });
    cache.events.subscribe(observe);
    const reporter = setInterval(report, 50);
    const random = new Random(seed);
    await Promise.all(Array.from({ length: LANES }, () => runLane(new Random(random.below(2 ** 32)))));
    clearInterval(reporter);
    await report();
    await site.close();
    // From here on one ends the process, which is reported as a crash.
    process.off('unhandledRejection', noteUnhandled);
    await report();
    process.channel!.unref();
  },
  allowClears: () => void (mayClear = true),
  stop: () => void (stopping = true),
};

/** What the coordinator may ask for. */
export type Worker = typeof methods;

const coordinator = parent<Coordinator>(methods);

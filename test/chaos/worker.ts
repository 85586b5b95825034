// One instance: a child process that reads and writes at random, and reports all that it does.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CacheGuardEvent, CacheGuardService, CachePolicy } from 'nestjs-cache-guard';
import { now, parent } from '../support/peer.js';
import { bootCache } from '../support/program.js';
import type { RedisAddress } from '../support/redis-address.js';
import type { Entry, Write } from './history.js';
import type { Coordinator } from './instances.js';
import { Random } from './random.js';
import { ALL_ROWS, batchOf, groupOf, keyOf, kindOf, pickRow, tagOf, type Kind } from './rows.js';

const LANES = 16;
const PAUSE_MS = 8;
const READS = { getOrLoad: 900, get: 40, getOrLoadMany: 30 };
const WRITES = { delete: 10, set: 5, invalidateTags: 3, transaction: 1, expire: 1, clear: 0.004 };
const OPERATIONS = { ...READS, ...WRITES };

interface Value {
  row: number;
  tenant: string;
  version: number;
}

const tags = (value: Value | undefined) => (value ? [tagOf(value.row)] : []);
const POLICIES: Record<Kind, CachePolicy<Value>> = {
  mutex: { tags, partition: false },
  logical: { tags, partition: false, logicalTtl: '1s', ttl: '5m' },
  unremembered: { tags, partition: false, memory: false },
  partitioned: { tags },
  refreshed: { tags, partition: false, strategy: 'refresh-ahead', ttl: '2s' },
  fallible: { tags, partition: false, ttl: 500, staleIfError: '5m', softTimeout: 10, breaker: false },
};
/** A fallible row's load fails if it takes longer than this. */
const FAILS_AFTER_MS = 15;
const SOURCE_ERROR = new Error('the source failed');

const tenants = new AsyncLocalStorage<string>();
const entries: Entry[] = [];
let cache: CacheGuardService;
let instance: number;
let stopping = false;

async function load(rows: number[], tenant: string, loadMs: number): Promise<Value[]> {
  const start = now();
  const versions = await coordinator.call('read', rows);
  await sleep(loadMs);
  for (const row of rows) entries.push({ type: 'load', instance, row, tenant, start, end: now() });
  if (kindOf(rows[0]!) === 'fallible' && loadMs > FAILS_AFTER_MS) throw SOURCE_ERROR;
  return rows.map((row, index) => ({ row, tenant, version: versions[index]! }));
}

async function read(method: keyof typeof READS, first: number, tenant: string, loadMs: number): Promise<void> {
  const policy = POLICIES[kindOf(first)];
  const rows = method === 'getOrLoadMany' ? batchOf(first) : [first];
  const loadOne = async () => (await load(rows, tenant, loadMs))[0]!;
  const loadMany = async (ids: number[]) => new Map((await load(ids, tenant, loadMs)).map((each) => [each.row, each]));
  const start = now();
  const values =
    method === 'getOrLoadMany'
      ? await cache.getOrLoadMany(rows, loadMany, { tags, ...(policy as object), key: keyOf })
      : [await (method === 'get' ? cache.get<Value>(keyOf(first)) : cache.getOrLoad(keyOf(first), loadOne, policy))];
  for (const [index, row] of rows.entries()) {
    const value = values[index];
    const isRight = value ? value.row === row && value.tenant === tenant : method === 'get';
    if (!isRight) throw new Error(`row ${row} of '${tenant}' was answered with ${JSON.stringify(value)}`);
    entries.push({ type: 'read', instance, row, version: value?.version, start, end: now() });
  }
}

/** Changes the source and then tells the cache. A mark among the keys or tags lets the others say when they heard. */
async function write(wanted: Write['method'], row: number, tenant: string): Promise<void> {
  const rows = wanted === 'clear' ? ALL_ROWS : wanted === 'invalidateTags' ? groupOf(row) : [row];
  const { id, method, versions } = await coordinator.call('beginWrite', wanted, rows);
  const key = keyOf(row);
  const invalidate = {
    delete: () => cache.delete([key, `mark ${id} ${key}`]),
    invalidateTags: () => cache.invalidateTags([tagOf(row), `mark ${id} ${tagOf(row)}`]),
    set: () => cache.set(key, { row, tenant, version: versions[0]![1] }, POLICIES[kindOf(row)]),
    clear: () => cache.clear(),
    expire: () => cache.expire(key),
    // A transaction does not tell whether Redis took its changes.
    transaction: () => cache.transaction(() => cache.delete(key)).then(() => ({ propagated: false })),
  }[method];
  const { propagated } = await invalidate();
  await coordinator.call('endWrite', id, now(), propagated);
}

function observe(event: CacheGuardEvent): void {
  if (event.type === 'connection') entries.push({ type: 'away', instance, at: now(), away: event.state === 'away' });
  if (event.type !== 'invalidation' || event.origin === 'local') return;
  const names = [...event.keys, ...event.tags];
  for (const [word, id, marked] of names.map((name) => name.split(' '))) {
    if (word === 'mark' && names.includes(marked!))
      entries.push({ type: 'heard', instance, id: Number(id), at: now() });
  }
}

async function runLane(random: Random): Promise<void> {
  while (!stopping) {
    const [method, row] = [random.weighted(OPERATIONS), pickRow(random)];
    const tenant = kindOf(row) === 'partitioned' ? random.pick(['ann', 'bob']) : '';
    const loadMs = 60 * random.fraction() ** 4;
    const operate = () =>
      method in READS
        ? read(method as keyof typeof READS, row, tenant, loadMs)
        : write(method as Write['method'], row, tenant);
    await tenants.run(tenant, operate).catch((error) => {
      if (error !== SOURCE_ERROR)
        entries.push({ type: 'failure', instance, at: now(), message: `${method}: ${error}` });
    });
    if (random.below(4) === 0) await sleep(random.below(2 * PAUSE_MS));
  }
}

const report = () => coordinator.call('record', entries.splice(0));

const methods = {
  /** Works until `stop`. */
  async run(number: number, address: RedisAddress, seed: number) {
    instance = number;
    const booted = await bootCache(address, { namespace: 'chaos', partition: () => tenants.getStore() });
    cache = booted.cache;
    entries.push({ type: 'away', instance, at: now(), away: cache.stats().redis !== 'up' });
    cache.events.subscribe(observe);
    const reporter = setInterval(report, 50);
    const random = new Random(seed);
    await Promise.all(Array.from({ length: LANES }, () => runLane(new Random(random.below(2 ** 32)))));
    clearInterval(reporter);
    await report();
    await booted.app.close();
    process.channel!.unref();
  },
  stop: () => void (stopping = true),
};

/** What the coordinator may ask for. */
export type Worker = typeof methods;

const coordinator = parent<Coordinator>(methods);

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { summarise } from '../harness/drive.mjs';
import { seededRandom, zipf } from '../harness/random.mjs';
import { keyOf } from '../harness/workloads.mjs';
import { Database, openShop, pageOf, PAGES, PRODUCTS } from './shop.mjs';

const [WRITES, PAGE_READS, SKEW] = [0.02, 0.3, 0.9];
const REQUESTS_A_MS = 1;

/** The same requests for every subject. */
function requests(instances) {
  const random = seededRandom();
  const [product, page] = [zipf(PRODUCTS, SKEW, random), zipf(PAGES, SKEW, random)];
  return () => {
    const [instance, kind] = [instances[Math.floor(random() * instances.length)], random()];
    return { instance, isWrite: kind < WRITES, key: kind > 1 - PAGE_READS ? pageOf(page()) : keyOf(product()) };
  };
}

/** Sends requests at a steady rate, whether or not the earlier ones have been answered. */
async function send(count, next, database) {
  const [reads, writes, stale, pending] = [[], [], [], []];
  async function serve({ instance, isWrite, key }) {
    const startedAt = performance.now();
    const answer = await (isWrite ? instance.write(key) : instance.read(key));
    (isWrite ? writes : reads).push(performance.now() - startedAt);
    if (isWrite) return;
    assert.equal(answer.sku, key);
    const staleMs = database.staleMs(answer, startedAt);
    if (staleMs > 0) stale.push(staleMs);
  }
  const [start, queriesBefore, cpuBefore] = [performance.now(), database.queries, process.cpuUsage()];
  while (pending.length < count) {
    const due = Math.min(count, (performance.now() - start) * REQUESTS_A_MS);
    while (pending.length < due) pending.push(serve(next()));
    await sleep(1);
  }
  await Promise.all(pending);
  const { user, system } = process.cpuUsage(cpuBefore);
  return {
    cpuUs: (user + system) / count,
    ...summarise(reads),
    writeMs: summarise(writes).meanMs,
    queries: database.queries - queriesBefore,
    staleReads: stale.length,
    stalestMs: Math.max(0, ...stale),
  };
}

/**
 * Runs the mixed workload: half of `settings.requests` to warm up, then all of them. The instances share this process,
 * so that one clock says which reads began after an invalidation.
 */
export async function runTraffic(open, settings) {
  const database = new Database();
  const instances = [];
  while (instances.length < settings.instances) instances.push(await openShop(open, settings, database));
  const next = requests(instances);
  await send(settings.requests / 2, next, database);
  const result = await send(settings.requests, next, database);
  assert.ok(!instances.some((instance) => instance.lostRedis?.()), 'Redis was lost: is the machine busy?');
  return result;
}

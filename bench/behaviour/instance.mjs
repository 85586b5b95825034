// One instance of an app, with one cache under its default settings. The experiments call the commands below.
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '../harness/commands.mjs';
import { VALUES } from '../harness/values.mjs';
import { keyOf } from '../harness/workloads.mjs';
import { SUBJECTS } from '../subjects/index.mjs';

const database = { version: 1, loads: 0, running: 0, mostAtOnce: 0, wait: () => undefined };
const held = {};
let cache;

async function load(key) {
  const row = Object.assign(VALUES.entity(key), { stock: database.version });
  database.loads++;
  database.mostAtOnce = Math.max(database.mostAtOnce, ++database.running);
  await database.wait();
  database.running--;
  return row;
}

/** Resolves to how a read ended within `limitMs`. */
async function attempt(key, limitMs) {
  const start = performance.now();
  const read = async () => {
    const value = await cache.read(key);
    return value?.sku === key ? { outcome: 'answered', value } : { outcome: 'failed' };
  };
  const ending = await Promise.race([read().catch(() => ({ outcome: 'failed' })), sleep(limitMs, { outcome: 'hung' })]);
  return { ...ending, ms: Math.round(performance.now() - start) };
}

serve({
  async open(subject, settings) {
    const { file, options } = SUBJECTS[subject];
    cache = await (await import(`../subjects/${file}`)).open({ ...settings, ...options }, { load });
  },

  setVersion: (version) => (database.version = version),
  remove: (key) => cache.remove(key).then(() => undefined),

  async read(key, limitMs = 5000) {
    const loadsBefore = database.loads;
    const { value, ...ending } = await attempt(key, limitMs);
    const types = value && { row: value.constructor.name, date: value.createdAt.constructor.name };
    return { ...ending, version: value?.stock, types, loaded: database.loads > loadsBefore };
  },

  /** Resolves once a loader has read its row. It returns the row only at `finishLoad`. */
  startLoad(key) {
    return new Promise((started) => {
      database.wait = () => {
        started();
        return new Promise((resolve) => (held.release = resolve));
      };
      held.read = cache.read(key);
    });
  },

  async finishLoad() {
    database.wait = () => undefined;
    held.release();
    await held.read;
  },

  /** Reads `count` new keys at once, and resolves to how many ended in each way. */
  async burst(count, queryMs, limitMs) {
    Object.assign(database, { wait: () => sleep(queryMs), mostAtOnce: 0 });
    const endings = await Promise.all(Array.from({ length: count }, (_, n) => attempt(keyOf(n), limitMs)));
    const outcomes = {};
    for (const { outcome } of endings) outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    return { outcomes, mostAtOnce: database.mostAtOnce, ms: Math.max(...endings.map(({ ms }) => ms)) };
  },
});

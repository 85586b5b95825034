// The process of one subject. It runs the commands below for its parent, and ends when the parent lets go.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { readKeys } from '../hit-ratio/traces.mjs';
import { runTraffic } from '../latency/traffic.mjs';
import { SUBJECTS } from '../subjects/index.mjs';
import { serve } from './commands.mjs';
import { crowd, spin } from './drive.mjs';
import { PROFILING } from './profile.mjs';
import { createSource, VALUES } from './values.mjs';
import { keyOf, WORKLOADS } from './workloads.mjs';

const WARM_UP_REQUESTS = 5000;
let settings, open, source, cache, work;

async function readAll(keys, read = cache.read) {
  const step = settings.callers ?? 64;
  for (let start = 0; start < keys.length; start += step) {
    await Promise.all(keys.slice(start, start + step).map((key) => read(key)));
    await nextTurn();
  }
}

/** The peers give back Dates and entities as their JSON. */
const asJson = (value) => JSON.parse(JSON.stringify(value));

async function heapBytes() {
  // Dead Buffers are freed behind a collection, and count until the next.
  globalThis.gc();
  await nextTurn();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

const commands = {
  async open(subject, scenario) {
    const { file, options, ours, staysConnected } = SUBJECTS[subject];
    settings = { ...scenario, ...options };
    // A peer's hit from memory is fastest when it has no other tier. Ours stays connected, as it is in use.
    if (!ours && !staysConnected && !settings.callers && settings.work !== 'weigh') settings.address = undefined;
    ({ open } = await import(`../subjects/${file}`));
    // The mixed workload opens its own instances.
    if (settings.work === 'mixed') return;
    const make = VALUES[settings.value];
    // Rows from a database share no strings, which matters when they are weighed.
    source = createSource(settings.work === 'weigh' ? (key) => structuredClone(make(key)) : make);
    cache = await open(settings, source);
    return cache.port;
  },

  /** Loads the scenario's keys, compares one whole answer, and resolves to the loads that a call must cause. */
  async prepare() {
    const keys = Array.from({ length: settings.keys }, (_, n) => keyOf(n));
    const held = settings.work.startsWith('cold') ? ['first'] : keys;
    await readAll(held);
    // The first hits on an entry may cost more than later ones, and a short warm-up does not reach every entry.
    if (!settings.callers) for (let pass = 0; pass < 2; pass++) await readAll(held);
    assert.deepEqual(asJson(await cache.read(held[0])), asJson(VALUES[settings.value](held[0])));
    work = await WORKLOADS[settings.work](cache, keys, source);
    return work.loadsPerCall;
  },

  /** Makes this process's first calls, for keys that another has loaded. */
  driveFirst() {
    const keys = Array.from({ length: settings.keys }, (_, n) => keyOf(n));
    return crowd(WORKLOADS.hit(cache, keys), Infinity, settings.callers, settings.firstCalls);
  },

  async drive(ms) {
    const timing = await (settings.callers ? crowd(work, ms, settings.callers) : spin(work, ms));
    return { ...timing, ...work.takeFigures?.() };
  },

  traffic: () => runTraffic(open, settings),

  usage() {
    const { user, system } = process.cpuUsage();
    return { cpuUs: user + system, loads: source.loads, outages: cache.lostRedis?.() ? 1 : 0 };
  },

  /** Loads `count` new keys and hits each twice. Resolves to the growth of the heap. */
  async weigh(first, count) {
    const before = await heapBytes();
    for (let pass = 0; pass < 3; pass++) await readAll(Array.from({ length: count }, (_, n) => keyOf(first + n)));
    assert.equal(source.loads, first + count);
    return (await heapBytes()) - before;
  },

  /** Loads keys, and hits each twice, until L1 has been offered three times what it holds. Resolves to its largest heap. */
  async overfill() {
    // The code that Nest and the HTTP client compile on their first requests is no part of L1.
    if (cache.readUncached)
      await readAll(
        Array.from({ length: WARM_UP_REQUESTS }, (_, n) => keyOf(n)),
        cache.readUncached,
      );
    const before = await heapBytes();
    let [offered, largest] = [0, 0];
    do {
      const end = Math.ceil(offered * 1.25) + 16;
      while (offered < end) {
        const keys = Array.from({ length: 16 }, () => keyOf(offered++));
        for (let pass = 0; pass < 3; pass++) await readAll(keys);
      }
      if (cache.entriesInL1() < offered) largest = Math.max(largest, (await heapBytes()) - before);
    } while (offered < 3 * cache.entriesInL1());
    assert.ok(cache.entriesInL1() > 0, 'L1 kept nothing');
    return largest;
  },

  /** Resolves to the share of the trace's reads that needed no load. */
  async replay(trace) {
    const keys = readKeys(trace);
    for (const [index, key] of keys.entries()) {
      assert.equal((await cache.read(key)).sku, key);
      if (index % 1000 === 0) await nextTurn();
    }
    return 1 - source.loads / keys.length;
  },

  ...PROFILING,
};

serve(commands);

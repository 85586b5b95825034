// node bench/counts.mjs [--list] [hit] [load] [delete], after npm run compile: how much of the library one call runs.
// Counts do not depend on how busy the machine is. --list names each function that ran.
import { Session } from 'node:inspector/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { promiseHooks } from 'node:v8';
import { withRedis } from './harness/redis.mjs';
import { createSource, VALUES } from './harness/values.mjs';
import { keyOf } from './harness/workloads.mjs';
import { table } from './report/markdown.mjs';

const LIBRARY = new URL('../dist/esm/', import.meta.url).href;
const SAMPLES = 21;
/** Time for the work that the caller does not wait for, such as a store. */
const SETTLE_MS = 25;
const CALLS = {
  hit: { title: 'L1 hit', call: (cache) => cache.read(keyOf(0)) },
  load: { title: 'Cold load, with its store', call: (cache, key) => cache.read(key) },
  delete: { title: 'Delete', prepare: (cache, key) => cache.read(key), call: (cache, key) => cache.remove(key) },
};

const inspector = new Session();
let promises = 0;
let lastKey = 0;

/** The library's functions that ran since the last call of this one. */
async function takeFunctions() {
  const { result } = await inspector.post('Profiler.takePreciseCoverage');
  return result
    .filter(({ url }) => url.startsWith(LIBRARY))
    .flatMap(({ url, functions }) =>
      functions.map(({ functionName, ranges: [{ count }] }) => ({
        file: url.slice(LIBRARY.length),
        name: functionName || '(anonymous)',
        count,
      })),
    )
    .filter(({ count }) => count > 0);
}

async function countOnce({ prepare, call }, cache) {
  const key = keyOf(++lastKey);
  await prepare?.(cache, key);
  await sleep(SETTLE_MS);
  await takeFunctions();
  const before = promises;
  await call(cache, key);
  await sleep(SETTLE_MS);
  const made = promises - before;
  const functions = await takeFunctions();
  return { functions, calls: functions.reduce((sum, { count }) => sum + count, 0), promises: made };
}

/** The median sample, since first calls and the cache's timers add to some. */
async function count(work, cache) {
  const samples = [];
  while (samples.length < SAMPLES) samples.push(await countOnce(work, cache));
  return samples.sort((a, b) => a.calls - b.calls || a.promises - b.promises)[SAMPLES >> 1];
}

const { values, positionals } = parseArgs({ allowPositionals: true, options: { list: { type: 'boolean' } } });
const names = positionals.length > 0 ? positionals : Object.keys(CALLS);
const unknown = names.find((name) => !Object.hasOwn(CALLS, name));
if (unknown) throw new Error(`Nothing is named '${unknown}'. The names are ${Object.keys(CALLS).join(', ')}.`);

// V8 counts every call only in code that it loads after this.
inspector.connect();
await inspector.post('Profiler.enable');
await inspector.post('Profiler.startPreciseCoverage', { callCount: true, detailed: false });
promiseHooks.onInit(() => promises++);
const { open } = await import('./subjects/ours.mjs');

await withRedis({ topology: 'single' }, async ({ address }) => {
  const cache = await open({ address, memory: true }, createSource(VALUES.tiny));
  const own = await count({ call: () => Promise.resolve() }, cache);
  const rows = [];
  for (const name of names) {
    const { functions, calls, promises } = await count(CALLS[name], cache);
    const files = [...new Set(functions.map(({ file }) => file))].sort();
    // The empty call has made one promise too.
    rows.push([CALLS[name].title, ...[files.length, calls, promises - own.promises + 1].map(String)]);
    if (!values.list) continue;
    console.log(`${CALLS[name].title}:`);
    for (const file of files) {
      const ran = functions.filter((each) => each.file === file);
      console.log(`  ${file}: ${ran.map(({ name, count }) => (count > 1 ? `${name} x${count}` : name)).join(', ')}`);
    }
  }
  console.log(table(['Call', 'Files', 'Calls', 'Promises'], rows));
  await cache.close();
});

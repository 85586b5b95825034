import { readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { zipf } from '../harness/random.mjs';

const READS = 200_000;

/** For well-known traces: the size of the cache, and the better of S3-FIFO and W-TinyLFU there, rounded down. */
const TARGETS = {
  web07: { 500: 49.5 },
  oltp: { 250: 24.5, 1000: 40 },
  'scarab-recs': { 100_000: 75.5 },
  glimpse: { 1000: 48 },
};

/** Each makes the function that gives the key of read number `n`. */
const SYNTHETIC = {
  'Zipf 0.9 over 100,000 keys': () => zipf(100_000, 0.9),
  'Zipf, with scans for 30% of the time':
    (hot = zipf(10_000, 1)) =>
    (n) =>
      n % 20_000 < 6000 ? `scan-${n}` : hot(),
  'Loop over 1,500 keys': () => (n) => n % 1500,
  'Zipf, with new keys every 20,000 reads':
    (hot = zipf(10_000, 1)) =>
    (n) =>
      `${Math.floor(n / 20_000)}-${hot()}`,
};

/** The keys that a trace reads, in order. A file holds one key a line, and may be gzipped. */
export function readKeys({ name, path }) {
  if (path === undefined) {
    const keyAt = SYNTHETIC[name]();
    return Array.from({ length: READS }, (_, n) => String(keyAt(n)));
  }
  const bytes = readFileSync(path);
  return (path.endsWith('.gz') ? gunzipSync(bytes) : bytes).toString().split(/\r?\n/).filter(Boolean);
}

function filesAt(path) {
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path)
    .filter((name) => /\.(txt|gz)$/.test(name))
    .map((name) => join(path, name));
}

/** The runs to make: each trace under `paths`, then the synthetic ones, at `sizes` or else at its usual sizes. */
export function traceRuns(paths, sizes) {
  const files = paths.flatMap(filesAt).map((path) => ({ name: basename(path).split('.')[0], path }));
  return [...files, ...Object.keys(SYNTHETIC).map((name) => ({ name }))].flatMap((trace) => {
    const targets = TARGETS[trace.name];
    const entries = sizes ?? (targets ? Object.keys(targets).map(Number) : [1000]);
    return entries.map((maxEntries) => ({ trace, maxEntries, target: targets?.[maxEntries] }));
  });
}

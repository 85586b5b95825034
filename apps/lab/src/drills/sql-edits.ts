import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { Product } from '../../../demo/src/products/product.js';
import { percentile } from '../rig/statistics.js';
import { cycle, sendTraffic } from '../rig/traffic.js';
import { atMost, defineDrill, NO_ERRORS, shown, unlessSlow } from './drill.js';

const KEYS = 20;
const TTL_SECONDS = 5;
const READS_A_SECOND = 400;
const EDITS_A_SECOND = 2;
const READS_AN_EDIT = READS_A_SECOND / EDITS_A_SECOND;
const READS = { full: 24_000, quick: 4800 };
// What the docs promise of tracking.
const LONGEST_STALE_MS = 200;
// A price only rises, so the lower of two is the older.
const RAISE_PRICE = 'UPDATE products SET price_cents = price_cents + 1 WHERE id = $1 RETURNING price_cents AS price';

/** A product's price at some moment, by `performance.now()`: when its commit ended, or when its read began. */
interface Priced {
  id: number;
  price: number;
  at: number;
}

/**
 * A number below `limit` that looks random, so that edits cannot fall in step with the reads or the polls. A label
 * always draws the same one, so both sides get the same reads and edits.
 */
const draw = (label: string, limit: number): number =>
  createHash('sha256').update(label).digest().readUInt32BE() % limit;

/** For how long the answer had been out of date when its read began, or `undefined` if it was not stale. */
export function staleForMs(read: Priced, commits: readonly Priced[]): number | undefined {
  const missed = commits.find(({ id, price, at }) => id === read.id && price > read.price && at < read.at);
  return missed && read.at - missed.at;
}

/** Reads products from the shops, while a client that they know nothing of raises prices. */
export async function editWhileReading(
  { urls, databaseUrl, reads }: { urls: string[]; databaseUrl: string; reads: number },
  onStale?: () => void,
): Promise<{ answers: number; errors: number; edits: number; staleMs: number[] }> {
  const editor = new pg.Client(databaseUrl);
  // A broken connection fails the next edit; unheard, its event would end the process.
  await editor.on('error', () => undefined).connect();
  const commits: Priced[] = [];
  const staleMs: number[] = [];
  let answers = 0;
  let editing = Promise.resolve();

  const edit = async (n: number): Promise<void> => {
    await sleep(draw(`pause ${n}`, 100));
    const id = 1 + draw(`edit ${n}`, KEYS);
    const { rows } = await editor.query<{ price: number }>(RAISE_PRICE, [id]);
    for (const { price } of rows) commits.push({ id, price, at: performance.now() });
  };
  const product = (n: number): number | undefined => {
    if (n >= reads) return undefined;
    // A failure is thrown below, once the reads have ended.
    if (n % READS_AN_EDIT === 0) (editing = editing.then(() => edit(n))).catch(() => undefined);
    return 1 + draw(`read ${n}`, KEYS);
  };
  const onAnswer = (body: string, at: number): void => {
    const { id, priceCents } = JSON.parse(body) as Product;
    const ms = staleForMs({ id, price: priceCents, at }, commits);
    answers++;
    if (ms === undefined) return;
    staleMs.push(ms);
    onStale?.();
  };

  try {
    const { errors } = await sendTraffic(urls, { connections: 40, perSecond: READS_A_SECOND, product, onAnswer });
    await editing;
    return { answers, errors, edits: commits.length, staleMs };
  } finally {
    await editor.end();
  }
}

/** Changes that the app never hears of: a ttl waits them out, and tracking sees them. */
export const sqlEdits = defineDrill({
  name: 'sql-edits',
  title: 'Edits in SQL',
  summary: 'Someone changes prices in the database while people read them.',
  describe: (size) =>
    `${KEYS} products get ${shown(READS[size])} reads, while plain SQL changes ${READS[size] / READS_AN_EDIT} prices. ` +
    `Unguarded has a ttl of ${TTL_SECONDS} s; guarded has tracking, and a ttl of 10 minutes. An answer is stale if it ` +
    'is older than a commit that had ended before the read began, and is timed from that commit. Tracking has a ' +
    'short delay too, and a cost that is not counted here: each instance polls the database for changes 20 times a second.',

  async run(rig, guarded, size) {
    await rig.start({
      cache: { defaults: guarded ? { ttl: '10m' } : { ttl: `${TTL_SECONDS}s`, jitter: 0, track: false } },
      prepare: () => sendTraffic(rig.urls, { connections: 4, product: cycle(KEYS, (n) => n < KEYS) }),
    });
    const { answers, errors, edits, staleMs } = await editWhileReading(
      { urls: rig.urls, databaseUrl: rig.database.url, reads: READS[size] },
      () => rig.countStaleAnswer(),
    );
    return {
      'Stale answers': staleMs.length,
      'Longest stale, ms': percentile(staleMs, 1),
      'Queries for products': (await rig.takeQueries()).length,
      'Answers checked': answers,
      Edits: edits,
      Errors: errors,
    };
  },

  headline: ['Stale answers', 'Longest stale, ms', 'Queries for products'],
  targets: () => ({
    'Longest stale, ms': unlessSlow(atMost(LONGEST_STALE_MS), 'the poll for changes runs late'),
    Errors: NO_ERRORS,
  }),
});

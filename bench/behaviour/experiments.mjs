import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { command } from '../../build/test/support/redis-address.js';

/** Time for a store or a message that nobody waits for. */
const SETTLE_MS = 500;
const [WATCH_MS, SILENCE_MS] = [10_000, 30_000];
/** Long enough for ioredis to use up its retries. */
const OUTAGE_MS = 100_000;
const [BURST, QUERY_MS] = [5000, 50];

const count = (number) => number.toLocaleString('en');
const ending = ({ outcome, ms }) =>
  outcome === 'hung' ? `no answer in ${count(ms)} ms` : `${outcome} in ${count(ms)} ms`;

async function versionOn(instance, key) {
  const { outcome, version } = await instance.ask('read', key);
  assert.equal(outcome, 'answered');
  return version;
}

async function change(key, writer, instances) {
  for (const instance of instances) await instance.ask('setVersion', 2);
  await writer.ask('remove', key);
}

/** `a` has read a row when the row changes and its key is deleted. Then `a`'s loader returns. */
const race = (deleter) => async (instances) => {
  const { a, b } = instances;
  await a.ask('startLoad', 'raced');
  await change('raced', instances[deleter], [a, b]);
  await sleep(SETTLE_MS);
  await a.ask('finishLoad');
  await sleep(SETTLE_MS);
  const versions = [await versionOn(b, 'raced'), await versionOn(a, 'raced')];
  return versions.includes(1) ? 'the old value is stored and served' : 'the new value is served';
};

/** `b` holds a key in memory, and `a` deletes it while `b`'s subscription has a fault. */
const missedMessage =
  (begin, end) =>
  async ({ a, b, link, server }) => {
    for (const key of ['heard', 'missed']) assert.equal(await versionOn(b, key), 1);
    await sleep(SETTLE_MS);
    await change('heard', a, [a, b]);
    await sleep(SETTLE_MS);
    if ((await versionOn(b, 'heard')) === 1) return 'no bus: the old value is served even with no fault';
    if ((await command(server, 'PUBSUB', 'CHANNELS')).length === 0) return 'no bus, and no memory tier to go stale';
    begin(link);
    await a.ask('remove', 'missed');
    const deletedAt = performance.now();
    await end?.(link);
    while ((await versionOn(b, 'missed')) === 1) {
      if (performance.now() - deletedAt > WATCH_MS) return `the old value is still served after ${count(WATCH_MS)} ms`;
      await sleep(10);
    }
    return `the new value is served after ${count(Math.round(performance.now() - deletedAt))} ms`;
  };

/** Redis stops answering, `idleMs` after `a` last used it. */
const silence =
  (idleMs) =>
  async ({ a, server }) => {
    await versionOn(a, 'before');
    await sleep(idleMs);
    server.freeze();
    const first = await a.ask('read', 'first', SILENCE_MS);
    if (first.outcome === 'hung') return ending(first);
    return `${ending(first)}; the next call: ${ending(await a.ask('read', 'second', SILENCE_MS))}`;
  };

async function burst({ a, server }) {
  await server.kill();
  await sleep(SETTLE_MS);
  const { outcomes, mostAtOnce, ms } = await a.ask('burst', BURST, QUERY_MS, OUTAGE_MS);
  const endings = Object.entries(outcomes).map(([outcome, calls]) => `${count(calls)} ${outcome}`);
  return `${count(mostAtOnce)} loads at once; ${endings.join(', ')} after ${count(ms)} ms`;
}

async function types({ a, b }) {
  await a.ask('read', 'entity');
  await sleep(SETTLE_MS);
  const { types, loaded } = await b.ask('read', 'entity');
  assert.ok(!loaded, 'The entity did not come from the cache');
  return `a Product comes back as ${types.row}, and its Date as ${types.date}`;
}

/**
 * Each is given two instances, `a` and `b`, that have each loaded one entity, their Redis `server`, and the `link` from
 * `b` to it. It resolves to what it found.
 */
export const EXPERIMENTS = {
  race: { title: 'A delete on another instance races a load', run: race('b') },
  'race-local': { title: 'A delete on the same instance races a load', run: race('a') },
  silence: { title: 'Redis goes silent, and a key is read that is not in memory', run: silence(SETTLE_MS) },
  'silence-idle': { title: 'Redis goes silent after 12 s with no calls', run: silence(12_000) },
  'bus-cut': {
    title: 'A bus message is missed: the subscription drops for 100 ms',
    run: missedMessage(
      (link) => link.cut('subscribers'),
      (link) => sleep(100).then(() => link.heal()),
    ),
  },
  'bus-silent': {
    title: 'A bus message is missed: the subscription goes silent',
    run: missedMessage((link) => link.strandSubscribers()),
  },
  burst: { title: `${count(BURST)} cold keys at once, with Redis down and a loader of ${QUERY_MS} ms`, run: burst },
  types: { title: 'An entity with Dates is read on another instance', run: types },
};

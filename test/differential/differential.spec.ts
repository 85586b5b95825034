import { describe, expect, it } from '@jest/globals';
import { PLATFORMS } from './app/settings.js';
import { withFleet } from './fleet/fleet.js';
import { runFleet } from './fleet/run.js';
import { withServers } from './fleet/servers.js';
import { mutated, MUTATIONS, type Mechanism } from './mutants.js';
import { withPair, type Pair } from './pair.js';
import { runShop } from './run.js';
import { shortfalls } from './savings.js';
import { EVERYTHING, type Traffic } from './traffic.js';

// Release 0.1.0 is built on first use.
const TIMEOUT_MS = 180_000;

const run = (pair: Pair, requests: number, traffic: Traffic) => runShop(pair, { seed: 1, requests }, traffic);

describe.each(PLATFORMS)('an app with the cache and without, on %s', (platform) => {
  it.concurrent(
    'gives the same answers, most of them from the cache',
    () =>
      withPair(platform, 'present', async (pair) => {
        const { result, savings } = await run(pair, 1500, EVERYTHING);
        const { examples, statuses, hits, notModified } = result;
        expect(examples.slice(0, 3)).toEqual([]);
        expect(shortfalls(savings)).toEqual([]);
        expect(Object.keys(statuses)).toEqual(expect.arrayContaining(['200', '201', '401', '403', '404', '500']));
        expect(hits).toBeGreaterThan(500);
        expect(notModified).toBeGreaterThan(50);
      }),
    TIMEOUT_MS,
  );
});

describe('two instances on real databases, through a deploy', () => {
  it.concurrent(
    'give the answers and leave the rows of the app without the cache',
    async () => {
      const { result, savings } = await withServers((servers) =>
        withFleet({ platform: 'fastify', servers }, (fleet) => runFleet(fleet, { seed: 1, requests: 1000 })),
      );
      expect(result.examples.slice(0, 3)).toEqual([]);
      expect(shortfalls(savings)).toEqual([]);
      const places = ['stock read', 'orders read', 'before set', 'before put', 'in transaction', 'after end'];
      const events = ['job', 'restart', 'databases compared', ...places.map((place) => `held at "${place}"`)];
      expect(Object.keys(result.events).sort()).toEqual(events.sort());
    },
    TIMEOUT_MS,
  );

  it.each(Object.keys(MUTATIONS) as Mechanism[])('can still be run without %s', async (mechanism) => {
    await expect(mutated(mechanism)).resolves.toEqual(expect.any(String));
  });
});

describe('the shop on release 0.1.0', () => {
  const quiet = { writes: [], badIds: false, noise: false } satisfies Partial<Traffic>;

  it.concurrent(
    "catches one user's page being shown to the next under the same cookie",
    () =>
      withPair('express', '0.1.0', async (pair) => {
        const { examples } = (await run(pair, 400, { ...quiet, reads: ['me'], writes: ['signIn'] })).result;
        expect(examples.length).toBeGreaterThan(0);
        for (const { cached, plain, outcome } of examples) {
          expect([outcome, cached.status, plain.status]).toEqual(['HIT', 200, 200]);
          expect(JSON.parse(cached.body).id).not.toBe(JSON.parse(plain.body).id);
        }
      }),
    TIMEOUT_MS,
  );

  it.concurrent(
    'catches missing ids shutting a route for those that exist',
    () =>
      withPair('fastify', '0.1.0', async (pair) => {
        // A lock-out shows only on a miss, hence the writes.
        const { examples } = (await run(pair, 600, { ...quiet, reads: ['product'], writes: ['reprice'], badIds: true }))
          .result;
        expect(examples.map(({ cached }) => cached.status)).toEqual(examples.map(() => 503));
        const lockedOut = examples.filter(({ plain }) => plain.status === 200);
        expect(lockedOut.map(({ cached }) => cached.body)).toContainEqual(expect.stringContaining('BREAKER_OPEN'));
      }),
    TIMEOUT_MS,
  );
});

import { once } from 'node:events';
import { Agent, createServer, get } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { CacheGuardApp } from '../../libs/cache-guard/src/nest/app.js';
import { Child } from '../../tools/child.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import type { Instance } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { CASES } from './cases.js';
import type { ClsApi } from './cls-main.js';
import { withDatabase } from './database.js';
import { RESET, type Begun, type Handle, type Stack } from './stack.js';
import { connectDrizzle } from './stacks/drizzle.js';
import { connectKnex } from './stacks/knex.js';
import { connectMikroOrm } from './stacks/mikro-orm.js';
import { connectMongoose } from './stacks/mongoose.js';
import { connectPrisma } from './stacks/prisma.js';
import { connectSequelize } from './stacks/sequelize.js';
import { connectTypeOrm, connectTypeOrmTransactional } from './stacks/typeorm.js';
import { amountOf, runCase, update, type Case } from './world.js';

const STACKS = [
  { name: 'TypeORM', connect: connectTypeOrm, styles: ['DataSource', 'EntityManager', 'QueryRunner'], begins: true },
  { name: 'typeorm-transactional', connect: connectTypeOrmTransactional, styles: ['runInTransaction'] },
  { name: 'Prisma', connect: connectPrisma, styles: ['subclass', '$extends'] },
  { name: 'MikroORM', connect: connectMikroOrm, styles: ['transactional', '@Transactional', 'begin'], begins: true },
  { name: 'Drizzle', connect: connectDrizzle, styles: ['transaction', 'withReplicas'] },
  { name: 'Sequelize', connect: connectSequelize, styles: ['managed', 'unmanaged'], begins: true },
  { name: 'Knex', connect: connectKnex, styles: ['callback', 'awaited', 'provider'], begins: true },
  {
    name: 'Mongoose',
    connect: connectMongoose,
    styles: ['transaction', 'withTransaction', 'startTransaction'],
    begins: true,
  },
];

const database = withDatabase(RESET);
const scenario = withSharedRedis(startSingle, { concurrent: false });
const isStorageOn = ({ app }: Instance) => app.get(Cache).transactions.scope['users'] > 0;

describe.each(STACKS)('$name', ({ connect, styles, begins }) => {
  let stack: Stack;
  beforeAll(async () => void (stack = await connect(database.url())));
  afterAll(() => stack.close());

  async function start(fleet: Fleet) {
    const clock = new ManualClock();
    const instance = await fleet.start({ clock });
    const { cache } = instance;
    cache.watchTransactions(stack.client);
    const read = (handle: Handle = stack) => cache.getOrLoad('price', () => amountOf(handle.query));
    return { ...instance, clock, read };
  }

  describe.each(styles)('%s', (style) => {
    for (const [name, run] of Object.entries(CASES)) {
      scenario(name, (fleet) => runCase(run, stack, style, fleet.topology.address, fleet.namespace));
    }

    scenario('has async storage on only while it runs, and outlasts another app', async (fleet) => {
      const [closed, instance] = [await start(fleet), await start(fleet)];
      await closed.close();
      await stack.query('SELECT 1');
      expect(isStorageOn(instance)).toBe(false);
      expect(await stack.styles[style]!(async () => [closed, instance].map(isStorageOn))).toEqual([false, true]);
      await new Promise(setImmediate);
      expect(isStorageOn(instance)).toBe(false);
    });
  });

  if (!begins) return;
  describe('with no callback', () => {
    scenario('stays right for code that is handed the transaction', async (fleet) => {
      const { cache, read } = await start(fleet);
      const begun = await stack.begin!((begun) => begun);
      await update(begun, 20);
      await cache.delete('price');
      expect([await read(begun), await read()]).toEqual([20, 10]);
      await begun.commit();
      expect(await read()).toBe(20);
    });

    scenario('repeats an invalidation that such code made before its first query', async (fleet) => {
      const { cache, read } = await start(fleet);
      const begun = await stack.begin!((begun) => begun);
      await cache.delete('price');
      await update(begun, 20);
      await read();
      await begun.commit();
      expect(await read()).toBe(20);
    });

    scenario('puts a decorated method that is passed the transaction inside it', (fleet) => {
      const run: Case = async ({ prices }) => {
        await prices.read();
        const begun = await stack.begin!((begun) => begun);
        await update(begun, 20);
        const amounts = [await prices.read(begun, begun.native), await prices.read()];
        await begun.rollback();
        expect([...amounts, await prices.read(undefined, begun.native), prices.loads]).toEqual([20, 10, 10, 2]);
      };
      return runCase(run, stack, styles[0]!, fleet.topology.address, fleet.namespace);
    });

    scenario('takes back a set of such code if it rolls back', async (fleet) => {
      const { cache } = await start(fleet);
      const begun = await stack.begin!((begun) => begun);
      await update(begun, 20);
      await cache.set('price', 20);
      await begun.rollback();
      expect(await cache.get('price')).toBeUndefined();
    });

    scenario('lets go of one that is left open, and is still right if it commits', async (fleet) => {
      const instance = await start(fleet);
      const { cache, clock, read } = instance;
      await cache.set('note', 'old');
      const begun = await stack.begin!(async (begun) => {
        await update(begun, 20);
        await cache.delete(['price', 'note']);
        return begun;
      });
      expect([await read(), await cache.get('price'), await cache.get('note')]).toEqual([10, 10, 'old']);
      await clock.advance('30s');
      expect([isStorageOn(instance), await cache.get('note'), await read()]).toEqual([false, undefined, 10]);
      await begun.commit();
      expect(await read()).toBe(20);
    });

    scenario('makes the invalidations of one that is open when the app closes', async (fleet) => {
      const { app, cache, clock, close } = await start(fleet);
      app.get(CacheGuardApp).evictions.maxWaitMs = 0;
      await cache.set('note', 'old');
      const begun = await stack.begin!((begun) => cache.delete('note').then(() => begun));
      await close();
      await begun.rollback();
      expect([clock.pending, await (await fleet.start()).cache.get('note')]).toEqual([0, undefined]);
    });

    scenario('keeps the next request on the same socket out of it', async (fleet) => {
      const { cache } = await start(fleet);
      await cache.set('note', 'cached');
      let open: Begun | undefined;
      const server = createServer((request, response) => {
        const answer = async () => response.end(`${await cache.get('note')} ${request.socket.remotePort}`);
        void (open ? answer() : stack.begin!((begun) => ((open = begun), answer())));
      });
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const agent = new Agent({ keepAlive: true, maxSockets: 1 });
      fleet.atEnd(() => (agent.destroy(), server.close(), open?.rollback()));
      const options = { agent, host: '127.0.0.1', port: (server.address() as any).port };
      const ask = async () => (await text((await once(get(options), 'response'))[0])).split(' ');
      const [inside, port] = await ask();
      expect([inside, await ask()]).toEqual(['undefined', ['cached', port]]);
    });
  });
});

describe('@nestjs-cls/transactional', () => {
  let child: Child<ClsApi>;
  beforeAll(() => void (child = new Child(new URL('../../build/test/transactions/cls-main.js', import.meta.url))));
  afterAll(() => child.stop());
  for (const name of Object.keys(CASES)) {
    scenario(name, (fleet) => child.call('run', name, database.url(), fleet.topology.address, fleet.namespace));
  }
});

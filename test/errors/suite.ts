import { afterEach, beforeEach, expect, it } from '@jest/globals';
import type { ServerProcess } from '../../tools/servers/server-process.js';
import { startInstance, type Instance } from '../support/instance.js';
import type { Client } from './client.js';
import { expectClass, thrownBy } from './thrown.js';

/** A library and its source. */
export interface Subject<C extends Client> {
  connect(): Promise<C>;
  /** Runs `work` while the source is dead. */
  whileDown(work: () => Promise<void>): Promise<void>;
  /** Whether the library can throw for a missing item. */
  throwsNotFound: boolean;
}

/** What must hold for every library, alone and through the cache. Returns the running test's client. */
export function errorsOf<C extends Client>({ connect, whileDown, throwsNotFound }: Subject<C>): () => C {
  let client: C;
  let instance: Instance;
  const read = (id: unknown, loader: () => Promise<unknown>): Promise<unknown> =>
    instance.cache.getOrLoad(`item:${id}`, loader);
  const findMissing = (id: number): Promise<unknown> => Object.values(client.missing!)[0]!(id);
  const breakerOpened = (): boolean => instance.events.some((event) => event.type === 'breaker');

  async function expectServedAfterFifty(load: (id: number) => Promise<unknown>): Promise<void> {
    for (let id = 100; id < 150; id++) await thrownBy(() => read(id, () => load(id)));
    expect(breakerOpened()).toBe(false);
    expect(await read(1, () => client.find('1'))).toMatchObject({ id: 1 });
  }

  beforeEach(async () => {
    client = await connect();
    instance = await startInstance();
  });
  afterEach(async () => {
    await instance.close();
    await client.close();
  });

  it("knows callers' mistakes", () => expectClass('client-error', { id: () => client.find('x'), ...client.mistakes }));

  it('serves a valid id after 50 bad ones', () => expectServedAfterFifty((id) => client.find(`x${id}`)));

  it('opens the breaker when the source is dead', async () => {
    await client.find('1');
    await whileDown(async () => {
      await expectClass('trouble', { first: () => client.find('1'), second: () => client.find('1') });
      for (let id = 0; id < 50 && !breakerOpened(); id++) await thrownBy(() => read(id, () => client.find(`${id}`)));
      expect(breakerOpened()).toBe(true);
    });
  });

  if (throwsNotFound) {
    it('knows not-found', async () => {
      for (const [name, find] of Object.entries(client.missing!)) {
        await expectClass('not-found', { [name]: () => find(2) });
      }
    });

    it('serves a valid id after 50 missing ones', () => expectServedAfterFifty(findMissing));

    it('caches a not-found, and throws the same class of error again', async () => {
      let queries = 0;
      const load = (): Promise<unknown> => (queries++, findMissing(2));
      const original = await thrownBy(() => findMissing(2));
      const errors = [await thrownBy(() => read(2, load)), await thrownBy(() => read(2, load))];
      expect(queries).toBe(1);
      for (const error of errors) expect(error.constructor).toBe(original.constructor);
      await expectClass('not-found', { hit: () => read(2, load) });
    });
  }

  return () => client;
}

/** Runs `work` between a crash of the server and its restart. */
export async function whileKilled(server: ServerProcess, work: () => Promise<void>): Promise<void> {
  await server.kill();
  await work().finally(() => server.restart());
}

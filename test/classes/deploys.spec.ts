import { beforeAll, describe, expect } from '@jest/globals';
import { instanceToPlain } from 'class-transformer';
import { untilStored as untilInRedis } from '../release/redis-state.js';
import { importRelease, RELEASES, type Library } from '../release/releases.js';
import { Side } from '../release/side.js';
import { withSharedRedis } from '../support/fleet.js';
import { untilStored, type Instance } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { COMPILERS, make, userOf, WITH_METADATA } from './compilers.js';

const scenario = withSharedRedis(startSingle);
const withSecret = (name: string) => `export class User { @Column() id: number; @Exclude() ${name}: string }`;

/** Reads a key from Redis, or loads this value. Gives what the client is sent, and whether it was loaded. */
async function read(instance: Instance, key: string, value: unknown) {
  let loaded = false;
  const result = await instance.cache.getOrLoad(key, () => ((loaded = true), value), { memory: false });
  await untilStored(instance);
  return { sent: instanceToPlain(result), loaded };
}

describe.each(Object.entries(COMPILERS))('two instances built by %s', (name, compile) => {
  for (const isListed of [false, true]) {
    scenario(`send no secret after a deploy renames it (in types: ${isListed})`, async (fleet) => {
      const [Old, New] = [userOf(compile, withSecret('password')), userOf(compile, withSecret('hash'))];
      const [a, b] = [await fleet.start(), await fleet.start({ types: isListed ? [New] : [] })];
      await read(a, 'user:1', make(Old, { id: 1, password: 'secret' }));
      if (!isListed) await read(b, 'user:2', make(New, { id: 2, hash: 'secret' }));
      expect(await read(b, 'user:1', make(New, { id: 1, hash: 'secret' }))).toEqual({ sent: { id: 1 }, loaded: true });
    });
  }

  scenario('do not build the twin that shows what the other hides', async (fleet) => {
    const Public = userOf(compile, withSecret('email'));
    const Admin = userOf(compile, 'export class User { @Column() id: number; @Column() email: string }');
    const [a, b] = await fleet.pair();
    await read(a, 'public:1', make(Public, { id: 1, email: 'secret' }));
    await read(b, 'admin:1', make(Admin, { id: 1, email: 'secret' }));
    expect((await read(b, 'public:1', make(Public, { id: 1, email: 'secret' }))).sent).toEqual({ id: 1 });
  });

  scenario('settle on optional fields after one load for each', async (fleet) => {
    const sides = (await fleet.pair()).map((instance) => ({ instance, User: userOf(compile, withSecret('hash')) }));
    const rows = [{}, { nick: 'a' }, { bio: 'b' }, { bio: 'b', nick: 'a' }, { nick: 'c' }];
    const loads = [];
    for (const { instance, User } of [...sides, ...sides]) {
      let count = 0;
      for (const [id, row] of rows.entries())
        count += Number((await read(instance, `user:${id}`, make(User, { id, ...row }))).loaded);
      loads.push(count);
    }
    expect(loads).toEqual([5, 3, 0, 0]);
  });

  if (name in WITH_METADATA) {
    scenario('hit at once on a class in types', async (fleet) => {
      const [One, Same] = [userOf(compile, withSecret('hash')), userOf(compile, withSecret('hash'))];
      const [a, b] = [await fleet.start(), await fleet.start({ types: [Same] })];
      await read(a, 'user:1', make(One, { id: 1, hash: 'secret' }));
      expect(await read(b, 'user:1', null)).toEqual({ sent: { id: 1 }, loaded: false });
    });
  }
});

describe('beside 0.1.0', () => {
  let library: Library;
  beforeAll(async () => void (library = await importRelease(RELEASES[0]!)), 120_000);
  const release = new Side('0.1.0', () => library);
  const compile = COMPILERS['tsc for ES2021']!;

  for (const source of [withSecret('hash'), 'export class User { @Column() id: number }']) {
    scenario(`its entry with a secret is a miss for ${source}`, async (fleet) => {
      const [Old, New] = [userOf(compile, withSecret('password')), userOf(compile, source)];
      const [a, b] = [await release.start(fleet), await fleet.start({ types: [New] })];
      await a.cache.set('user:1', make(Old, { id: 1, password: 'secret' }));
      await untilInRedis(fleet);
      expect(await read(b, 'user:1', make(New, { id: 1 }))).toEqual({ sent: { id: 1 }, loaded: true });
    });
  }

  scenario('a decorated class costs one load, and then both read the entry', async (fleet) => {
    const User = userOf(compile, withSecret('hash'));
    const user = make(User, { id: 1, hash: 'secret' });
    const [a, b] = [await release.start(fleet), await fleet.start({ types: [User] })];
    await a.cache.set('user:1', user, { memory: false });
    await untilInRedis(fleet);
    expect((await read(b, 'user:1', user)).loaded).toBe(true);
    expect(await a.cache.getOrLoad('user:1', () => null, { memory: false })).toStrictEqual(user);
    expect((await read(b, 'user:1', user)).loaded).toBe(false);
  });
});

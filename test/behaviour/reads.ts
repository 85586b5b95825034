import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { Row, times } from '../support/row.js';

const LONG = 'x'.repeat(2000);
const AWKWARD_KEYS = [
  ...[
    'a',
    'A',
    'a ',
    'a:l',
    'a:g',
    'a}',
    'a}:l',
    'a}:g',
    'a}:v:',
    '{a}',
    '{}',
    '}',
    '*',
    'ns',
    'a\r\nb',
    'a\0',
    'a%7D',
  ],
  ...['__proto__', 'constructor', '\ud800', '\ud801', '\ufffd', 'é', 'e\u0301', `${LONG}1`, `${LONG}2`],
];

/** What a read gives. */
export function reads(scenario: Scenario): void {
  for (const value of [0, '', false, null, undefined, NaN]) {
    scenario(`loads ${typeof value} ${String(value)} once and gives it from every tier`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = Object.assign(new Row(), { value });
      expect(await row.readOn(a, a, b, b)).toEqual([value, value, value, value]);
      expect(row.loads).toBe(1);
    });
  }

  scenario('gives the same types from every tier', async (fleet) => {
    const [a, b] = await fleet.pair();
    const make = () => ({
      at: new Date(5),
      big: 2n ** 70n,
      map: new Map([[1, new Set('ü😀')]]),
      raw: Buffer.of(0, 255),
    });
    const row = Object.assign(new Row(), { value: make() });
    expect(await row.readOn(a, a, b, b)).toEqual(times(4, make));
    expect(row.loads).toBe(1);
  });

  scenario("keeps each caller's edits from every other, the first caller's too", async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = Object.assign(new Row(), { value: { sizes: [3, 1, 2] } });
    const edit = (result: { sizes: number[] }) => {
      expect(result).toEqual({ sizes: [3, 1, 2] });
      result.sizes.sort().push(9);
    };
    await Promise.all([a, a, a, b, b].map((instance) => row.read(instance).then(edit)));
    for (const instance of [a, a, b, b]) edit(await row.read(instance));
    edit((await a.cache.get(row.key))!);
    expect(row.loads).toBe(1);
  });

  scenario('shares one deeply frozen value under frozen', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = Object.assign(new Row({ frozen: true }), { value: { sizes: [1] } });
    const [, , first, second] = await row.readOn(a, b, b, b);
    expect(second).toBe(first);
    expect(Object.isFrozen(first.sizes)).toBe(true);
  });

  scenario('keeps awkward keys apart, and deletes each alone', async (fleet) => {
    const [a, b] = await fleet.pair();
    const rows = AWKWARD_KEYS.map((key, index) => Object.assign(new Row({ memory: false }, key), { value: index }));
    const readAll = (instance: typeof a) => Promise.all(rows.map((row) => row.read(instance)));
    expect(await readAll(a)).toEqual(times(rows.length, Number));
    for (const [deleted, { key }] of rows.entries()) {
      await a.cache.delete(key);
      const before = rows.map((row) => row.loads);
      expect(await readAll(b)).toEqual(times(rows.length, Number));
      expect(rows[deleted]!.loads).toBe(before[deleted]! + 1);
    }
    if (a !== b) expect(rows.map((row) => row.loads)).toEqual(rows.map(() => 2));
  });

  scenario('get gives what is cached, and nothing otherwise', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    expect(await b.cache.get(row.key)).toBeUndefined();
    await row.read(a);
    expect([await a.cache.get(row.key), await b.cache.get(row.key)]).toEqual(['v1', 'v1']);
  });

  scenario('takes a loader that returns or throws without a promise', async (fleet) => {
    const { cache } = await fleet.start();
    const error = new Error('at once');
    const throwing = () => {
      throw error;
    };
    await expect(cache.getOrLoad('key', throwing)).rejects.toBe(error);
    expect(await cache.getOrLoad('key', () => 7)).toBe(7);
  });

  scenario('returns what unless turns down without storing it', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ unless: (value) => value === 'v1' });
    expect(await row.readOn(a, b)).toEqual(['v1', 'v1']);
    row.value = 'v2';
    expect(await row.readOn(a, b)).toEqual(['v2', 'v2']);
    expect(row.loads).toBe(3);
  });

  scenario('returns a value that cannot be kept, and says so once without showing it', async (fleet) => {
    const a = await fleet.start();
    const row = Object.assign(new Row(), { value: { secret: 'hunter2', callback: () => 1 } });
    expect(await row.readOn(a, a, a)).toEqual([row.value, row.value, row.value]);
    expect(row.loads).toBe(3);
    expect(a.logs.filter((line) => line.includes('callback'))).toHaveLength(1);
    expect(a.logs.join()).not.toContain('hunter2');
  });

  scenario('sends every call to its loader when disabled', async (fleet) => {
    const a = await fleet.start({ enabled: false, connected: false });
    const row = new Row();
    await a.cache.set(row.key, 'set');
    expect(await row.readOn(a, a)).toEqual(['v1', 'v1']);
    expect(row.loads).toBe(2);
  });

  scenario('refuses a bad option, key or tag, and names the cause', async (fleet) => {
    const { cache } = await fleet.start();
    await expect(cache.getOrLoad('key', () => 1, { ttl: 'soon' })).rejects.toThrow(
      /(?=.*ttl)(?=.*soon)(?=.*getOrLoad)/,
    );
    await expect(cache.set('key', 1, { tll: 5 } as never)).rejects.toThrow(/(?=.*tll)(?=.*set)/);
    await expect(cache.delete(undefined as never)).rejects.toThrow(/delete.*undefined/);
    await expect(cache.invalidateTags([5] as never)).rejects.toThrow(/invalidateTags.*number/);
  });
}

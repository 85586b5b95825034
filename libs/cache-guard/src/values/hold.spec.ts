import { describe, expect, it, jest } from '@jest/globals';
import { Held } from './hold.js';

const callback = () => undefined;
const AND = Symbol('and');

class Query {
  filter = { ids: [1], since: new Date(5), byName: new Map([['a', [1]]]), seen: new Set([1]) };
  role = { name: 'admin' };
}

describe('a held argument', () => {
  it('is itself while it is unchanged', () => {
    const query = new Query();
    expect(Held.of(query)!.restore()).toBe(query);
  });

  it.each<(filter: Query['filter']) => unknown>([
    ({ ids }) => ids.push(2),
    ({ since }) => since.setTime(6),
    ({ byName }) => byName.get('a')!.pop(),
    ({ seen }) => seen.clear(),
    (filter) => Object.assign(filter, { added: 1 }),
    (filter) => Reflect.deleteProperty(filter, 'ids'),
  ])('comes back as it was after %s, with its class and its unchanged parts', (change) => {
    const query = new Query();
    const held = Held.of(query)!;
    change(query.filter);
    expect(held.restore()).toStrictEqual(new Query());
    expect((held.restore() as Query).role).toBe(query.role);
  });

  it('keeps functions, symbol keys and a missing prototype, and calls no getter', () => {
    const get = jest.fn();
    const make = () => Object.assign(Object.create(null), { paging: { page: 1 }, callback, [AND]: 'tenant = 1' });
    const argument = Object.defineProperty(make(), 'user', { get });
    const held = Held.of(argument)!;
    argument.paging.page++;
    const restored: any = held.restore();
    expect([{ ...restored }, Object.getPrototypeOf(restored), get.mock.calls]).toEqual([{ ...make() }, null, []]);
    expect(Object.getOwnPropertyDescriptor(restored, 'user')!.get).toBe(get);
  });

  it('leaves alone what is no data, a cycle and what is too large', () => {
    const connection = Object.assign(new (class Connection {})(), { socket: { callback }, queries: 0 });
    const argument: any = { page: 1, connection, bytes: Buffer.alloc(4), rows: new Array(10_001).fill(0) };
    argument.self = argument;
    const held = Held.of(argument)!;
    argument.page = connection.queries = argument.rows[0] = 2;
    const restored: any = held.restore();
    expect(restored.page).toBe(1);
    for (const name of ['connection', 'bytes', 'rows', 'self']) expect(restored[name]).toBe(argument[name]);
  });
});

import { describe, expect, it } from '@jest/globals';
import { ValueCodec } from './codec.js';
import { holdArgument } from './hold.js';

const codec = new ValueCodec([]);
const callback = () => undefined;

describe('a held argument', () => {
  it('comes back as it was, at any depth and with its class, in a new copy each time', () => {
    class Query {
      filter = { ids: [1], since: new Date(5) };
    }
    const query = new Query();
    const held = holdArgument(query, codec);
    query.filter.ids.push(2);
    (held() as Query).filter.since.setTime(6);
    expect(held()).toStrictEqual(new Query());
  });

  it('comes back as itself if it is an instance that cannot be copied', () => {
    const connection = Object.assign(new (class Connection {})(), { callback, queries: 0 });
    const held = holdArgument(connection, codec);
    connection.queries++;
    expect(held()).toBe(connection);
  });

  it.each([
    ['an object', () => ({ 0: 'first', 1: callback })],
    ['an array', () => ['first', callback]],
    ['an object with no prototype', () => Object.assign(Object.create(null), { 0: 'first', 1: callback })],
  ])('that is %s with a function in it is itself until changed, and then its old top level', (_, make) => {
    for (const change of [{ 0: 'changed' }, { 2: 'added' }]) {
      const argument = make();
      const held = holdArgument(argument, codec);
      expect(held()).toBe(argument);
      Object.assign(argument, change);
      expect(held()).toEqual(make());
    }
  });
});

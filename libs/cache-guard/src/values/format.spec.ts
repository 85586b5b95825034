import { describe, expect, it } from '@jest/globals';
import { ValueCodec } from './codec.js';

// Their source is part of their stored name, so no compiler may touch it.
const Product = new Function('return class Product {}')();
const Money = new Function('return class Money {}')();
const money = (cents: number) => Object.assign(new Money(), { cents });
const encode = new Function('return ({ cents }) => cents')();
const codec = new ValueCodec([Product, { type: Money, encode, decode: money }]);
const shared = {};

describe('the stored format, which later releases must read', () => {
  it.each<[string, unknown]>([
    ['{"a":[1,"b",true,null]}', { a: [1, 'b', true, null] }],
    ['~["~undefined"]', undefined],
    ['~[["~number","NaN"],["~number","-Infinity"],["~number","-0"]]', [NaN, -Infinity, -0]],
    ['~["~bigint","-12"]', -12n],
    ['~{"at":["~Date",1700000000000]}', { at: new Date(1_700_000_000_000) }],
    ['~["~Map","a",["~Set",1,2]]', new Map([['a', new Set([1, 2])]])],
    ['~["~Array",3,{"1":"a"}]', Object.assign(new Array(3), { 1: 'a' })],
    ['~["~Array",1,{"0":"~a"}]', ['~a']],
    ['~["~Buffer","aGk="]', Buffer.from('hi')],
    ['~["~Uint16Array","AQACAA=="]', new Uint16Array([1, 2])],
    ['~["~ArrayBuffer","AQ=="]', new Uint8Array([1]).buffer],
    ['~["~RegExp","0/gi/a+"]', /a+/gi],
    ['~["~URL","https://example.com/"]', new URL('https://example.com')],
    ['~["~Error",["message"],{"message":"a","code":1}]', Object.assign(new Error('a'), { code: 1 })],
    ['~["~class","TypeError#lTjbtmgqRk-O",["~Error",["message"],{"message":"a"}]]', new TypeError('a')],
    ['~["~class",null,{"a":1}]', Object.assign(Object.create(null), { a: 1 })],
    ['~["~class","Product#lPn-9eGdN-0g",{"id":1}]', Object.assign(new Product(), { id: 1 })],
    ['~[["~custom","Money#YdvhbW0qmYY2",250,"Pix-dJGa"],["~custom","Money#YdvhbW0qmYY2",1]]', [money(250), money(1)]],
    ['~[{},["~ref",1]]', [shared, shared]],
  ])('has %s', (text, value) => {
    expect(codec.capture(value).text).toBe(text);
    expect(codec.restore(text)?.copy()).toStrictEqual(value);
  });

  it.each([
    '',
    '~',
    '{"a":',
    '~["~future",1]',
    '~["~number","1"]',
    '~["~bigint","x"]',
    '~["~Date","today"]',
    '~["~Map",1]',
    '~["~Array",-1,{}]',
    '~["~Array",1,{"length":-1}]',
    '~["~RegExp","0//("]',
    '~["~Uint16Array","AQ=="]',
    '~[["~ref",1],{}]',
    '~["~class","constructor",{}]',
    '~["~class","Product#lPn-9eGdN-0g",["~Date",1]]',
    '~["~class","Money#YdvhbW0qmYY2",{}]',
    '~["~custom","Product#lPn-9eGdN-0g",1]',
  ])('has no %s', (text) => {
    expect(codec.restore(text)).toBeUndefined();
  });

  it('reads an encoded instance with no stamp, as 0.1.0 wrote it', () => {
    expect(codec.restore('~["~custom","Money#YdvhbW0qmYY2",250]')?.copy()).toStrictEqual(money(250));
  });

  it('reads no tags in text that is not marked', () => {
    const snapshot = codec.restore('["~Date",1]')!;
    expect([snapshot.copy(), snapshot.copy()]).toEqual(Array(2).fill(['~Date', 1]));
  });

  it('survives text that is nested without end', () => {
    const deep = '['.repeat(50_000) + ']'.repeat(50_000);
    expect(codec.restore(`~${deep}`)).toBeUndefined();
    const snapshot = codec.restore(deep)!;
    expect([snapshot.copy(), snapshot.copy(), snapshot.frozen()].every(Array.isArray)).toBe(true);
  });
});

import { describe, expect, it } from '@jest/globals';
import { is, parseOptions, rules } from './rules.js';

const RULES = rules({
  count: is.integerFrom(0),
  share: is.numberBetween(0, 1),
  flag: is.boolean,
  time: is.duration,
  life: is.either(is.positiveDuration, is.oneOf('never'), is.function),
  name: is.text,
  limit: is.either(is.boolean, is.object({ rate: is.positiveNumber, on: is.boolean }, ['rate'])),
});
const parse = (options: object) => parseOptions<any>(options, RULES, 'the test');

describe('an option given as text', () => {
  it.each<[string, string, unknown]>([
    ['count', '5000', 5000],
    ['count', '0', 0],
    ['count', '010', 10],
    ['count', ' 7\r\n', 7],
    ['share', '0.25', 0.25],
    ['share', '.5', 0.5],
    ['share', '1', 1],
    ['flag', 'false', false],
    ['flag', 'FALSE ', false],
    ['flag', '0', false],
    ['flag', 'True', true],
    ['flag', '1', true],
    ['limit', 'false', false],
    ['time', '5000', '5000'],
    ['life', 'never\n', 'never'],
    ['name', '5000', '5000'],
    ['name', 'false', 'false'],
  ])('%s: %j is %j', (name, text, meant) => {
    expect(parse({ [name]: text })[name]).toBe(meant);
  });

  it.each(['count', 'share', 'flag', 'time', 'life', 'limit'])('%s is not set if it is empty', (name) => {
    expect([parse({ [name]: '' })[name], parse({ [name]: ' ' })[name]]).toEqual([undefined, undefined]);
  });

  it.each([
    ...['1e3', '0x10', '1,000', '1_000', '1.5', '-1', '5 items', 'Infinity', 'true', '9007199254740993'].map((text) => [
      'count',
      text,
    ]),
    ...['no', 'off', '2', 'undefined', 'constructor'].map((text) => ['flag', text]),
    ['share', '10%'],
    ['share', '1.1'],
    ['time', '1e3'],
    ['time', '0x10'],
    ['life', '0'],
    ['life', 'false'],
    ['name', ''],
  ])('%s: %j is refused as it was written', (name, text) => {
    expect(() => parse({ [name]: text })).toThrow(`Option "${name}" of the test is '${text}': it must be`);
  });

  it('is read inside another option, where an empty one is still missed if it is required', () => {
    expect(parse({ limit: { rate: '2.5', on: 'false' } })).toEqual({ limit: { rate: 2.5, on: false } });
    expect(() => parse({ limit: { rate: 'x' } })).toThrow('"limit.rate"');
    expect(() => parse({ limit: { rate: '' } })).toThrow('an object with rate');
  });

  it('is read from a getter or a prototype too', () => {
    class Settings {
      readonly #flag = 'false';
      get flag() {
        return this.#flag;
      }
    }
    expect(parse(new Settings())).toEqual({ flag: false });
    expect(parse(Object.create({ count: '3', name: 'a' }))).toEqual({ count: 3, name: 'a' });
  });

  it("leaves the caller's object alone, and copies it only where there is text to read", () => {
    const text = Object.freeze({ flag: 'false', limit: Object.freeze({ rate: '1' }) });
    expect(parse(text)).toEqual({ flag: false, limit: { rate: 1 } });
    const plain = { flag: false, time: '5m', limit: { rate: 1 } };
    expect(parse(plain)).toBe(plain);
  });
});

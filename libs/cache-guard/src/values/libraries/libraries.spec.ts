import { createRequire } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import { Decimal } from 'decimal.js';
import mongoose from 'mongoose';
import { ValueCodec } from '../codec.js';
import { argumentsKey } from '../keys.js';

const require = createRequire(import.meta.url);
const moment = require('moment-timezone');
const { ObjectId } = mongoose.Types;

function throughRedis<T>(value: T): T {
  return new ValueCodec([Decimal, moment, ObjectId]).restore(new ValueCodec([]).capture(value).text)!.copy() as T;
}

describe('a Decimal', () => {
  it.each(['-0', 'NaN', '-Infinity', '1e-400', '123456789012345678901234567890.123456789'])('stays %s', (text) => {
    expect(throughRedis(new Decimal(text))).toStrictEqual(new Decimal(text));
  });

  it('keeps the precision of the clone that made it', () => {
    const Short = Decimal.clone({ precision: 3 });
    expect(throughRedis(new Short(1)).div(3).toString()).toBe('0.333');
  });
});

describe('a moment', () => {
  it('keeps its time zone across a change of the clocks', () => {
    expect(throughRedis(moment.tz('2020-01-01 12:00', 'Europe/Oslo')).add(6, 'months').format()).toBe(
      '2020-07-01T12:00:00+02:00',
    );
  });

  it('keeps its locale, and stays invalid', () => {
    expect(throughRedis(moment.utc(0).locale('de')).format('MMMM')).toBe('Januar');
    expect(throughRedis(moment('x', moment.ISO_8601)).isValid()).toBe(false);
  });

  it('is a miss where its locale is missing', () => {
    const { text } = new ValueCodec([]).capture(moment(0));
    expect(new ValueCodec([moment]).restore(text.replace('"en"', '"zz"'))).toBeUndefined();
  });
});

describe('a Temporal value', () => {
  // Older engines have it behind a flag.
  setFlagsFromString('--harmony-temporal');
  const Temporal = runInNewContext('Temporal');
  setFlagsFromString('--no-harmony-temporal');

  it.each([
    ['Instant', '2020-01-01T00:00:00.123456789Z'],
    ['PlainDate', '2020-02-29'],
    ['PlainTime', '12:30:00.5'],
    ['PlainDateTime', '2020-02-29T12:30:00'],
  ])('of the class %s stays %s, and is part of a key by that', (name, text) => {
    const value = Temporal[name].from(text);
    const copy: any = new ValueCodec([Temporal[name]]).restore(new ValueCodec([]).capture(value).text)!.copy();
    expect([copy instanceof Temporal[name], copy.toString()]).toEqual([true, text]);
    expect(argumentsKey([value], new ValueCodec([]))).toContain(text);
  });

  it('that is a Duration keeps its units', () => {
    const copy: any = new ValueCodec([]).capture(Temporal.Duration.from({ milliseconds: 1500 })).copy();
    expect([copy.seconds, copy.milliseconds]).toEqual([0, 1500]);
  });
});

describe('an ObjectId', () => {
  it('stays one object where it was one', () => {
    const id = new ObjectId();
    const [first, second] = throughRedis([id, id]);
    expect([first === second, first!.equals(id)]).toEqual([true, true]);
  });

  it('is part of a key by its value', () => {
    const keyOf = (digit: string) => argumentsKey([new ObjectId(digit.repeat(24))], new ValueCodec([]));
    expect([keyOf('a') === keyOf('a'), keyOf('a') === keyOf('b')]).toEqual([true, false]);
  });

  it('no longer matches its snapshot once it has changed', () => {
    const snapshot = new ValueCodec([]).capture({ id: new ObjectId() });
    const copy = snapshot.copy() as any;
    expect(snapshot.matches(copy)).toBe(true);
    copy.id.id = new ObjectId().id;
    expect(snapshot.matches(copy)).toBe(false);
  });
});

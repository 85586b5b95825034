import { createRequire } from 'node:module';
import { afterEach, describe, expect, it } from '@jest/globals';
import { Decimal } from 'decimal.js';
import mongoose from 'mongoose';
import { DataTypes, Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { ValueCodec } from '../codec.js';
import { lazyEntity } from './typeorm.js';

const moment = createRequire(import.meta.url)('moment-timezone');
const undos: (() => void)[] = [];
afterEach(() => undos.splice(0).forEach((undo) => undo()));

/** Takes a member away until the test ends, as another version of its library might. */
function remove(owner: object, key: string): void {
  const own = Object.getOwnPropertyDescriptor(owner, key)!;
  undos.push(() => Object.defineProperty(owner, key, own));
  Reflect.deleteProperty(owner, key);
}

function expectRefusal(value: unknown, change: () => unknown, reason: RegExp, codec = () => new ValueCodec([])) {
  codec().capture(value);
  change();
  expect(() => codec().capture(value)).toThrow(reason);
}

describe('a value is refused, with the reason, if its library has changed:', () => {
  const instance = (): any => new Sequelize({ dialect: 'postgres' }).define('A', { name: DataTypes.TEXT }).build();
  const document = (): any =>
    new mongoose.Mongoose()
      .model('A', new mongoose.Schema({ _id: Number, parts: [{ _id: Number }] }))
      .hydrate({ _id: 1 });

  it('another major of Sequelize', () => {
    const value = instance();
    const change = () => (value.sequelize.constructor = { version: '7.0.0' });
    expectRefusal(value, change, /comes from Sequelize 7.*get\(\{ plain: true/);
  });

  it("Sequelize's connection settings", () => {
    const value = instance();
    expectRefusal(value, () => delete value.sequelize.config, /internals are not where the cache expects/);
  });

  it("a Sequelize instance's options", () => {
    const value = instance();
    expectRefusal(value, () => delete value._options, /threw an error when it was read/);
  });

  it.each(['10.0.0', null])('Mongoose with the version %s', (version) => {
    const value = document();
    expectRefusal(value, () => (value.constructor.base.version = version), /comes from .*Mongoose.*lean\(\)/);
  });

  it("Mongoose's list of hooks", () => {
    const value = document();
    expectRefusal(value, () => delete value.schema.childSchemas[0].schema.s, /internals are not where/);
  });

  it("a Mongoose document's state", () => {
    const value = document();
    expectRefusal(value, () => delete value.$__.activePaths, /threw an error when it was read/);
  });

  it.each(['load', 'enableLazyLoad'])("%s of TypeORM's relation loader", (method) => {
    class Author {}
    const { relationLoader } = new DataSource({ type: 'postgres' }) as any;
    const codec = () => {
      const made = new ValueCodec([]);
      made.classes.expect({ type: Author, adapter: lazyEntity(Author, [{ propertyName: 'books' }], relationLoader) });
      return made;
    };
    const change = () => remove(Object.getPrototypeOf(relationLoader), method);
    expectRefusal(new Author(), change, /does not find how this version of TypeORM loads them/, codec);
  });

  it("the name of a moment's time zone", () => {
    const value = moment.tz(0, 'Europe/Oslo');
    expectRefusal(value, () => remove(value._z, 'name'), /time zone has no name/);
  });

  it('a method by which a Decimal is known', () => {
    expectRefusal(
      new Decimal(1),
      () => remove(Decimal.prototype, 'naturalLogarithm'),
      /is a function|cannot be rebuilt/,
    );
  });

  it('a method by which an ObjectId is known', () => {
    const id = new mongoose.Types.ObjectId();
    expectRefusal(id, () => remove(Object.getPrototypeOf(id), 'getTimestamp'), /^value/);
  });
});

describe('a Sequelize model', () => {
  it.each(['Object', 'Model'])('is copied although it is named %s, like a class that it extends', (name) => {
    const model = new Sequelize({ dialect: 'postgres' }).define(name, { title: DataTypes.TEXT });
    for (const type of [model, model.unscoped()]) {
      const copy: any = new ValueCodec([]).capture(type.build({ title: 'a' })).copy();
      expect([copy instanceof model, copy.title]).toEqual([true, 'a']);
    }
  });
});

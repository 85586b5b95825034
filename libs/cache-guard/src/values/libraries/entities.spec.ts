import { describe, expect, it } from '@jest/globals';
import { Decimal } from 'decimal.js';
import mongoose from 'mongoose';
import { DataTypes, Sequelize } from 'sequelize';
import { Entity } from 'typeorm';
import type { KnownType } from '../classes/adapters.js';
import { ValueCodec } from '../codec.js';

@Entity()
class Product {}
class Offer extends Product {}
class Mapped {}
class Dto {}
class Page {
  constructor(readonly items: unknown[]) {}
}
const Author = new Sequelize({ dialect: 'postgres' }).define('Author', { name: DataTypes.TEXT });
const Book = mongoose.model('Book', new mongoose.Schema({ _id: Number }));

/** What the writer says of a value, and what a reader of its text says. */
function holdsEntities(value: unknown, types: KnownType[] = [Product, Offer, Dto, Decimal, Author, Book]) {
  const [writer, reader] = [new ValueCodec(types), new ValueCodec(types)];
  for (const { classes } of [writer, reader]) classes.expect({ type: Mapped, isEntity: true });
  const snapshot = writer.capture(value);
  return [snapshot.holdsEntities, reader.restore(snapshot.text)?.holdsEntities];
}

describe('a snapshot', () => {
  it.each([
    ['a class with @Entity, whose DataSource is not known', new Product()],
    ['a subclass of one', new Offer()],
    ['a class that a DataSource maps', new Mapped()],
    ['a Sequelize instance', Author.build({ name: 'Ann' })],
    ['a Mongoose document', Book.hydrate({ _id: 1 })],
  ])('holds entities with %s, at any depth', (_name, entity) => {
    expect(holdsEntities(entity)).toEqual([true, true]);
    expect(holdsEntities({ pages: new Map([[1, [entity]]]) })).toEqual([true, true]);
  });

  it('holds entities that have an encoding of their own, or are inside one', () => {
    const page = { type: Page, encode: ({ items }: Page) => items, decode: (items: unknown[]) => new Page(items) };
    expect(holdsEntities(new Page([new Product()]), [page, Product])).toEqual([true, true]);
    expect(holdsEntities(new Product(), [{ type: Product, encode: () => 1, decode: () => new Product() }])).toEqual([
      true,
      true,
    ]);
  });

  it('holds none with plain data and other classes', () => {
    expect(holdsEntities([{ id: 1 }, new Dto(), new Date(), new Decimal(1)])).toEqual([false, false]);
  });
});

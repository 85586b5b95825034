import { expect } from '@jest/globals';
import mongoose from 'mongoose';
import { JOINED, PRICE, SECRET, type Stack } from '../stack.js';

// No MongoDB server is at hand. Rows pass through BSON as they would on the wire, and `hydrate` makes the documents.
const { Schema, Types } = mongoose;
const { BSON } = mongoose.mongo;

// Mongoose 9 has renamed it.
const changesOf = (book: any) => (book.$getChanges ?? book.getChanges).call(book);

export const idOf = (number: number) => new Types.ObjectId(String(number).padStart(24, '0'));
const fromWire = (row: object): any => BSON.deserialize(BSON.serialize(row));

const AUTHOR = { _id: idOf(1), name: 'Ann', password: SECRET, joined: JOINED };
const BOOK = {
  _id: idOf(2),
  title: 'First',
  price: Types.Decimal128.fromString(PRICE),
  cover: Buffer.from('png'),
  token: new BSON.UUID('00000000-0000-4000-8000-000000000001'),
  size: { pages: 9 },
  labels: ['a', 'b'],
  names: { de: 'Erstes' },
  author: idOf(1),
  editors: [idOf(1)],
  reviews: [{ _id: idOf(3), stars: 5, by: idOf(1) }],
};

export function defineModels(connection = mongoose.createConnection()) {
  const options = { autoCreate: false, autoIndex: false };
  const author = new Schema(
    { name: String, password: String, joined: Date },
    { ...options, toJSON: { virtuals: true, transform: (_, { password, ...visible }) => visible } },
  );
  author.virtual('initial').get(function () {
    return this.name![0];
  });
  const ref = { type: Schema.Types.ObjectId, ref: 'Author' };
  const book = new Schema(
    {
      title: { type: String, required: true },
      price: Schema.Types.Decimal128,
      cover: Buffer,
      token: Schema.Types.UUID,
      size: { pages: Number },
      labels: [String],
      names: { type: Map, of: String },
      edition: { type: Number, default: 1 },
      author: ref,
      editors: [ref],
      reviews: [{ stars: Number, by: ref }],
    },
    { ...options, toJSON: { virtuals: true } },
  );
  book.virtual('fans', { ref: 'Author', localField: '_id', foreignField: 'likes' });
  book.method('shout', function () {
    return this.title.toUpperCase();
  });
  // A hook that must not run twice.
  book.post('init', (document: any) => void (document._doc.title += '!'));
  return { connection, Author: connection.model('Author', author) as any, Book: connection.model('Book', book) as any };
}

export async function connectMongoose(): Promise<Stack> {
  const { connection, Author, Book } = defineModels();
  return {
    client: connection,
    cases: {
      'a lean row': {
        load: async () => fromWire({ ...BOOK, sold: BSON.Long.fromString('9007199254740993') }),
        check(row) {
          expect([row._id instanceof Types.ObjectId, row._id.equals(idOf(2))]).toEqual([true, true]);
          expect([row.price instanceof Types.Decimal128, row.price.toString()]).toEqual([true, PRICE]);
          expect(BSON.serialize(row)).toEqual(BSON.serialize({ ...BOOK, sold: row.sold }));
          expect(row.sold.toString()).toBe('9007199254740993');
        },
        change: (row) => (row._id.id = idOf(9).id),
      },
      'a document': {
        load: async () => Book.hydrate(fromWire(BOOK)),
        async check(book) {
          expect([book instanceof Book, book.isNew, book.isModified()]).toEqual([true, false, false]);
          expect([book.shout(), book.names.get('de'), book.reviews.id(idOf(3)).stars]).toEqual(['FIRST!', 'Erstes', 5]);
          expect([book.cover.toString(), book.price.toString(), book.$isDefault('edition')]).toEqual([
            'png',
            PRICE,
            true,
          ]);
          book.labels.push('c');
          book.reviews[0].stars = '4';
          await book.validate();
          // What `save` would send.
          expect(changesOf(book)).toEqual({
            $push: { labels: { $each: ['c'] } },
            $set: { 'reviews.0.stars': 4, edition: 1 },
            $inc: { __v: 1 },
          });
        },
        change: (book) => (book.size.pages = 1),
      },
      'a populated document': {
        async load() {
          const by = AUTHOR;
          const row = { ...BOOK, author: by, editors: [by], reviews: [{ ...BOOK.reviews[0], by }], fans: [by] };
          return Book.hydrate(fromWire(row), { cover: 0 }, { hydratedPopulatedDocs: true });
        },
        check(book) {
          const authors = [book.author, book.editors[0], book.reviews[0].by, book.fans[0]];
          expect(authors.map((author) => author instanceof Author && author.initial)).toEqual(['A', 'A', 'A', 'A']);
          expect([book.populated('author'), book.reviews[0].populated('by')]).toEqual([idOf(1), idOf(1)]);
          expect([book.author.password, book.isSelected('cover'), book.isModified()]).toEqual([SECRET, false, false]);
          book.editors.push({ _id: idOf(4), name: 'Bob' });
          expect(book.editors[1].initial).toBe('B');
          expect(changesOf(book).$push).toEqual({ editors: { $each: [idOf(4)] } });
          expect(book.depopulate('author').author).toEqual(idOf(1));
        },
        change: (book) => (book.editors[0].name = 'changed'),
      },
      'a document populated with lean rows': {
        async load() {
          // What `populate` leaves behind with `lean: true`.
          const book = Book.hydrate(fromWire(BOOK));
          const [review] = book.reviews;
          book.$populated('reviews.by', [idOf(1)], { options: { lean: true } });
          review.$populated('by', idOf(1), { options: { lean: true } });
          review._doc.by = fromWire({ _id: idOf(1), name: 'Ann' });
          return book;
        },
        check: ({ reviews: [{ by }] }) => expect([by instanceof Author, by.name]).toEqual([false, 'Ann']),
        change: (book) => (book.reviews[0].by.name = 'changed'),
      },
    },
    close: () => connection.close(),
  };
}

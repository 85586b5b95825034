import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { afterEach, beforeEach, expect, it } from '@jest/globals';
import mongoose from 'mongoose';
import { startInstance, type Instance } from '../support/instance.js';
import { expectClass, thrownBy } from './thrown.js';

// Debian has no MongoDB. Casts and validation need no server; errors that need one are built from their real classes.
const schema = new mongoose.Schema(
  { name: { type: String, required: true }, size: Number },
  { strict: 'throw', bufferTimeoutMS: 5, autoCreate: false, autoIndex: false },
);
const Item = mongoose.model('Item', schema);

const notFound = async (id: unknown): Promise<never> => {
  throw Reflect.construct(mongoose.Error.DocumentNotFoundError, [{ _id: id }, 'Item']);
};
const serverError = (code: number): Promise<never> =>
  Promise.reject(new mongoose.mongo.MongoServerError({ message: 'Refused.', code }));

let instance: Instance;
const read = (id: unknown, loader: () => Promise<unknown>): Promise<unknown> =>
  instance.cache.getOrLoad(`item:${id}`, loader);
const breakerOpened = (): boolean => instance.events.some((event) => event.type === 'breaker');

beforeEach(async () => void (instance = await startInstance()));
afterEach(() => instance.close());

it("knows callers' mistakes", () =>
  expectClass('client-error', {
    id: () => Item.findById('x').exec(),
    number: () => Item.find({ size: 'x' as never }).exec(),
    filter: () => Item.find('x' as never).exec(),
    validation: () => new Item({}).validate(),
    'unknown field': async () => new Item({ nothing: 1 }),
    ObjectId: async () => new mongoose.Types.ObjectId('x'),
    duplicate: () => serverError(11_000),
  }));

it('knows not-found', () => expectClass('not-found', { orFail: () => notFound(2) }));

it('takes trouble for a failure', async () => {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `mongodb://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await expectClass('failure', {
    'never connected': () => Item.findOne().exec(),
    'hung up on': () => mongoose.createConnection(url, { serverSelectionTimeoutMS: 50 }).asPromise(),
    shutdown: () => serverError(91),
  }).finally(() => server.close());
});

it.each<[string, (id: number) => Promise<unknown>]>([
  ['bad', (id) => Item.findById(`x${id}`).exec()],
  ['missing', notFound],
])('still loads after 50 %s ids', async (_kind, load) => {
  for (let id = 100; id < 150; id++) await thrownBy(() => read(id, () => load(id)));
  expect(breakerOpened()).toBe(false);
  expect(await read(1, async () => 'loaded')).toBe('loaded');
});

it('opens the breaker when there is no server', async () => {
  for (let id = 0; id < 50 && !breakerOpened(); id++) await thrownBy(() => read(id, () => Item.findOne().exec()));
  expect(breakerOpened()).toBe(true);
});

it('caches a not-found, and throws the same class of error again', async () => {
  let queries = 0;
  const load = (): Promise<unknown> => (queries++, notFound(2));
  await thrownBy(() => read(2, load));
  expect(await thrownBy(() => read(2, load))).toBeInstanceOf(mongoose.Error.DocumentNotFoundError);
  expect(queries).toBe(1);
});

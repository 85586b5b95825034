import { ownValue, type Class } from '../support/objects.js';
import type { DatabaseLibrary } from './library.js';
import { holds } from './marks.js';
import { watchMongoose } from './transactions/mongoose.js';

interface Connection {
  getClient?(): { readonly readPreference?: { readonly mode: string } } | undefined;
  readonly models: Record<string, Class>;
  readonly base: { readonly mongo: Record<string, Class> };
}

const BSON = [
  'ObjectId',
  'Decimal128',
  'Binary',
  'UUID',
  'Long',
  'Double',
  'Int32',
  'Timestamp',
  'BSONRegExp',
  'DBRef',
];

/** Mongoose: a connection, with its models and the BSON classes. A model, or Mongoose itself, stands for its own. */
export const mongoose: DatabaseLibrary<Connection> = {
  name: 'Mongoose',
  clientOf(candidate) {
    const isMongoose = holds(candidate, 'connections', 'models', 'Schema');
    const held = isMongoose ? (ownValue(candidate, 'connections') as unknown[])[0] : ownValue(candidate, 'db');
    return [candidate, held].find((each): each is Connection => holds(each, 'base', 'collections', 'models'));
  },
  classesOf: ({ models, base }) =>
    [...Object.values(models), ...BSON.flatMap((name) => base.mongo[name] ?? [])].map((type) => ({ type })),
  hasReplicas: (connection) => (connection.getClient?.()?.readPreference?.mode ?? 'primary') !== 'primary',
  watch: watchMongoose,
};

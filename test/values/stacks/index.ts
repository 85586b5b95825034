import type { Stack } from '../stack.js';
import { connectMongoose } from './mongoose.js';
import { connectDrizzle, connectKnex } from './plain.js';
import { connectPrisma } from './prisma.js';
import { connectSequelize } from './sequelize.js';
import { connectTypeOrm } from './typeorm.js';

interface Listing {
  name: string;
  connect(url: string): Promise<Stack>;
  /** Its cases by name, since jest wants them before anything can connect. */
  cases: string[];
  /** The cases that have `rename`. */
  saves?: string[];
  usesClassTransformer?: boolean;
}

/** Every library whose values are cached, each on PostgreSQL but for Mongoose, which has no server here. */
export const STACKS: Listing[] = [
  {
    name: 'TypeORM',
    connect: connectTypeOrm,
    cases: ['an entity', 'an awaited lazy relation', 'a lazy relation that was not awaited'],
    saves: ['an entity', 'an awaited lazy relation'],
    usesClassTransformer: true,
  },
  { name: 'Prisma', connect: connectPrisma, cases: ['a Decimal', '$extends results'] },
  {
    name: 'Sequelize',
    connect: connectSequelize,
    cases: ['an instance', 'nested includes', 'scopes'],
    saves: ['an instance', 'nested includes', 'scopes'],
  },
  { name: 'Drizzle', connect: connectDrizzle, cases: ['rows'] },
  { name: 'Knex', connect: connectKnex, cases: ['rows', 'moments'] },
  {
    name: 'Mongoose',
    connect: connectMongoose,
    cases: ['a lean row', 'a document', 'a populated document', 'a document populated with lean rows'],
  },
];

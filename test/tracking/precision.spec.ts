import { createRequire } from 'node:module';
import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import pg from 'pg';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { Random } from '../chaos/random.js';
import { BLOG, SHOP, schemaOf, type App } from './precision/apps.js';
import { LIBRARIES, type Library } from './precision/libraries.js';
import { trackedDatabase, type TrackedDatabase } from './tracked-database.js';

const REQUESTS = 2500;

let server: PostgresServer;
let db: TrackedDatabase;
/** The dependencies of the statements of the load under way. */
let found: any[] | undefined;

/** Shows the reader what the app's clients send. */
function watch({ prototype }: typeof pg.Client): void {
  const query: any = prototype.query;
  jest.spyOn(prototype, 'query').mockImplementation(function (this: unknown, config: any, ...rest: any[]) {
    const callback = typeof rest.at(-1) === 'function' ? rest.pop() : undefined;
    const result = query.call(this, config, ...rest).then((result: any) => {
      const sent = { text: config.text ?? config, values: rest[0] ?? config.values };
      const isOwn = config.query_timeout !== undefined;
      if (!isOwn) found?.push(db.reader.dependenciesOf({ ...sent, fields: result.fields, rows: result.rows }));
      return result;
    });
    return callback ? void result.then((it: unknown) => callback(null, it), callback) : result;
  } as any);
}

beforeAll(async () => {
  server = await PostgresServer.start();
  const ofMikroOrm = createRequire(createRequire(import.meta.url).resolve('@mikro-orm/postgresql'))('pg');
  for (const client of new Set([pg.Client, ofMikroOrm.Client])) watch(client);
});
afterAll(() => server.stop());

/** The order of a relation's rows is open, and no part of the answer. */
const textOf = (answer: unknown) =>
  JSON.stringify(answer, (key, value) => (key && Array.isArray(value) ? value.toSorted((a, b) => a.id - b.id) : value));

/** Serves skewed reads from a cache that loses entries by their tags, with 3% writes. */
async function serve(app: App, library: Library, random: Random) {
  const entries = new Map<string, { answer: string; tags: Set<string>; isDropped?: boolean }>();
  const counts = { reloads: 0, changed: 0 };
  for (let request = 0; request < REQUESTS; request++) {
    if (random.below(100) < 3) {
      const lost = await db.change(app.write(random));
      for (const entry of entries.values()) entry.isDropped ||= lost.some((tag) => entry.tags.has(tag));
      continue;
    }
    const read = app.read(random);
    const entry = entries.get(JSON.stringify(read));
    if (entry && !entry.isDropped) continue;
    found = [];
    const answer = textOf(
      Array.isArray(read) ? (await db.client.query(read[0], read.slice(1))).rows : await library.find(read),
    );
    const statements = await Promise.all(found);
    found = undefined;
    expect(statements.map(({ untracked }) => untracked).join('')).toBe('');
    entries.set(JSON.stringify(read), { answer, tags: new Set(statements.flatMap(({ tags }) => tags)) });
    if (entry) counts.reloads++;
    if (entry && entry.answer !== answer) counts.changed++;
  }
  return counts;
}

describe.each([
  ['blog', BLOG],
  ['shop', SHOP],
])('a %s reloads at most 1.5 times the reads whose answer changed', (_, app) => {
  beforeAll(async () => void (db = await trackedDatabase(server, schemaOf(app))));
  afterAll(() => db.close());

  it.each(Object.entries(LIBRARIES).map(([name, connect], seed) => [name, connect, seed] as const))(
    'on %s',
    async (_, connect, seed) => {
      const library = await connect(db.url, app.tables);
      try {
        const { reloads, changed } = await serve(app, library, new Random(seed));
        expect(changed).toBeGreaterThan(50);
        expect(reloads / changed).toBeLessThanOrEqual(1.5);
      } finally {
        await library.close();
      }
    },
    60_000,
  );
});

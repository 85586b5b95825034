import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Cacheable } from 'nestjs-cache-guard';
import { Random } from '../chaos/random.js';
import { useShop } from '../postgres/shop.js';

const shop = useShop();
const REQUESTS = 2500;

const id = (n: number | string) => `md5((${n})::text)::uuid`;
const series = (count: number) => `FROM generate_series(1, ${count}) n`;
const COMMON = `id uuid PRIMARY KEY DEFAULT gen_random_uuid(), created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  updated_at timestamptz NOT NULL DEFAULT now()`;
const SCHEMA = `
  CREATE TABLE users (${COMMON}, handle text NOT NULL UNIQUE, email text NOT NULL, bio text, karma int NOT NULL DEFAULT 0);
  CREATE UNIQUE INDEX ON users (lower(email));
  CREATE TABLE boards (${COMMON}, slug text NOT NULL UNIQUE, name text);
  CREATE TABLE threads (${COMMON}, board_id uuid NOT NULL REFERENCES boards, author_id uuid NOT NULL REFERENCES users,
    title text, body text, score int NOT NULL DEFAULT 0, deleted_at timestamptz);
  CREATE TABLE replies (${COMMON}, thread_id uuid NOT NULL REFERENCES threads, author_id uuid NOT NULL REFERENCES users, body text);
  CREATE TABLE follows (follower_id uuid REFERENCES users, followee_id uuid REFERENCES users, PRIMARY KEY (follower_id, followee_id));
  CREATE TABLE tags (${COMMON}, name text NOT NULL UNIQUE);
  CREATE TABLE thread_tags (thread_id uuid REFERENCES threads, tag_id uuid REFERENCES tags, PRIMARY KEY (thread_id, tag_id));
  INSERT INTO users (id, handle, email) SELECT ${id('n')}, 'user' || n, n || '@example.com' ${series(80)};
  INSERT INTO boards (id, slug) SELECT ${id('n')}, 'board' || n ${series(8)};
  INSERT INTO tags (id, name) SELECT ${id('n')}, 'tag' || n ${series(12)};
  INSERT INTO threads (id, board_id, author_id, created_at)
    SELECT ${id('n')}, ${id('n % 8 + 1')}, ${id('n * 7 % 80 + 1')}, now() - n * interval '1h' ${series(400)};
  INSERT INTO replies (thread_id, author_id) SELECT ${id('n % 400 + 1')}, ${id('n * 11 % 79 + 1')} ${series(1200)};
  INSERT INTO follows SELECT ${id('n % 80 + 1')}, ${id('n * 13 % 79 + 1')} ${series(800)};
  INSERT INTO thread_tags SELECT ${id('n % 400 + 1')}, ${id('n % 11 + 1')} ${series(600)};
  ANALYZE`;

type Subject = 'thread' | 'user' | 'handle' | 'email' | 'board' | 'tag' | 'offset';

/** Each page's share of the reads, its SQL, and what its parameters are. They select their ids, as the docs advise. */
const PAGES: Record<string, [number, string, ...Subject[]]> = {
  thread: [
    20,
    `SELECT t.*, u.handle FROM threads t JOIN users u ON u.id = t.author_id WHERE t.id = $1 AND t.deleted_at IS NULL`,
    'thread',
  ],
  replies: [
    15,
    `SELECT r.*, u.handle FROM replies r JOIN users u ON u.id = r.author_id WHERE r.thread_id = $1 ORDER BY r.created_at, r.id LIMIT 20`,
    'thread',
  ],
  tags: [
    5,
    `SELECT g.name FROM tags g JOIN thread_tags tt ON tt.tag_id = g.id WHERE tt.thread_id = $1 ORDER BY 1`,
    'thread',
  ],
  board: [
    15,
    `SELECT t.*, u.handle, (SELECT count(*) FROM replies r WHERE r.thread_id = t.id) AS replies
      FROM threads t JOIN boards b ON b.id = t.board_id JOIN users u ON u.id = t.author_id
      WHERE b.slug = $1 AND t.deleted_at IS NULL ORDER BY t.created_at DESC LIMIT 10 OFFSET $2`,
    'board',
    'offset',
  ],
  boardSize: [
    4,
    `SELECT b.id, count(*) FROM threads t JOIN boards b ON b.id = t.board_id
      WHERE b.slug = $1 AND t.deleted_at IS NULL GROUP BY b.id`,
    'board',
  ],
  latest: [
    8,
    `SELECT t.id, t.title, t.score, u.handle FROM threads t JOIN users u ON u.id = t.author_id
      WHERE t.deleted_at IS NULL ORDER BY t.created_at DESC LIMIT 10 OFFSET $1`,
    'offset',
  ],
  top: [3, `SELECT t.id, t.title, t.score FROM threads t ORDER BY t.score DESC, t.created_at DESC LIMIT 10`],
  feed: [
    10,
    `SELECT t.*, u.handle FROM threads t JOIN users u ON u.id = t.author_id
      WHERE t.author_id IN (SELECT followee_id FROM follows WHERE follower_id = $1) ORDER BY t.created_at DESC LIMIT 10`,
    'user',
  ],
  tagged: [
    4,
    `SELECT t.id, t.title, tt.tag_id FROM threads t JOIN thread_tags tt ON tt.thread_id = t.id JOIN tags g ON g.id = tt.tag_id
      WHERE g.name = $1 ORDER BY t.created_at DESC LIMIT 10`,
    'tag',
  ],
  profile: [
    8,
    `SELECT u.*, (SELECT count(*) FROM threads WHERE author_id = u.id) AS threads,
      (SELECT count(*) FROM follows WHERE followee_id = u.id) AS followers FROM users u WHERE handle = $1`,
    'handle',
  ],
  account: [3, `SELECT * FROM users WHERE lower(email) = lower($1)`, 'email'],
  activity: [
    3,
    `SELECT r.id, r.body, r.thread_id, t.title FROM replies r JOIN threads t ON t.id = r.thread_id
      WHERE r.author_id = $1 ORDER BY r.created_at DESC, r.id LIMIT 10`,
    'user',
  ],
  boards: [
    2,
    `SELECT b.*, count(t.id) FROM boards b LEFT JOIN threads t ON t.board_id = b.id GROUP BY b.id ORDER BY b.slug`,
  ],
};

const skewed = (random: Random, count: number) => Math.floor((count + 1) ** random.fraction());

function write(random: Random): string {
  const [thread, user, text] = [id(skewed(random, 400)), id(1 + random.below(80)), `'${random.below(1e9)}'`];
  const update = (table: string, set: string, row: string) =>
    `UPDATE ${table} SET ${set}, updated_at = now() WHERE id = ${row}`;
  const writes = {
    reply: `INSERT INTO replies (thread_id, author_id, body) VALUES (${thread}, ${user}, ${text})`,
    vote: `${update('threads', 'score = score + 1', thread)};
      ${update('users', 'karma = karma + 1', `(SELECT author_id FROM threads WHERE id = ${thread})`)}`,
    post: `INSERT INTO threads (id, board_id, author_id) VALUES (${id(text)}, ${id(skewed(random, 8))}, ${user});
      INSERT INTO thread_tags VALUES (${id(text)}, ${id(skewed(random, 11))})`,
    edit: update('threads', `${random.pick(['title', 'body'])} = ${text}`, thread),
    remove: update('threads', 'deleted_at = now()', id(1 + random.below(400))),
    bio: update('users', `bio = ${text}`, user),
    join: `INSERT INTO users (handle, email) VALUES (${text}, ${text})`,
    follow: `INSERT INTO follows VALUES (${id(skewed(random, 80))}, ${user}) ON CONFLICT DO NOTHING`,
  };
  return writes[random.weighted({ reply: 33, vote: 30, post: 10, edit: 10, remove: 2, bio: 6, join: 3, follow: 6 })];
}

let loads = 0;

@Injectable()
class Forum {
  @Cacheable({ ttl: '1h' })
  page(name: string, values: unknown[]) {
    loads++;
    return shop.sql(PAGES[name]![1], values);
  }
}

it('a forum in plain SQL is never stale, and reloads at most 1.5 times the reads whose answer changed', async () => {
  await shop.sql(SCHEMA);
  const { module, logs } = await shop.start({ tables: undefined, track: true }, { providers: [Forum] });
  const forum = module.get(Forum);
  const ids = (await shop.sql(`SELECT ${id('n')} AS id ${series(400)}`)).map((row) => row.id);
  const random = new Random(1);
  const weights = Object.fromEntries(Object.entries(PAGES).map(([name, [weight]]) => [name, weight]));
  const answers = new Map<string, string>();
  let [reloads, changed] = [0, 0];
  for (let request = 0; request < REQUESTS; request++) {
    if (random.below(100) < 3) {
      await shop.sql(write(random));
      continue;
    }
    const user = skewed(random, 40);
    const subjects = {
      thread: ids[skewed(random, 150) - 1],
      user: ids[user - 1],
      handle: `user${user}`,
      email: `${user}@Example.com`,
      board: `board${skewed(random, 8)}`,
      tag: `tag${skewed(random, 11)}`,
      offset: 10 * (skewed(random, 3) - 1),
    };
    const name = random.weighted(weights);
    const [, sql, ...parameters] = PAGES[name]!;
    const values = parameters.map((subject) => subjects[subject]);
    const [key, before] = [`${name} ${values}`, loads];
    const answer = JSON.stringify(await forum.page(name, values));
    expect(`${key} ${answer}`).toBe(`${key} ${JSON.stringify(await shop.sql(sql, values))}`);
    if (answers.has(key)) reloads += loads - before;
    if (answers.has(key) && answers.get(key) !== answer) changed++;
    answers.set(key, answer);
  }
  expect(logs).toEqual([]);
  expect(changed).toBeGreaterThan(100);
  expect(reloads / changed).toBeLessThanOrEqual(1.5);
}, 120_000);

it('a batch of hundreds outlives a change to a column that it did not read', async () => {
  await shop.sql(SCHEMA);
  const { cache } = await shop.start({ tables: undefined, track: true });
  const ids = (await shop.sql('SELECT id FROM threads LIMIT 300')).map((row) => row.id);
  const load = async (wanted: string[]) =>
    new Map(
      (await shop.sql('SELECT id, score FROM threads WHERE id = ANY($1)', [wanted])).map((it) => [it.id, it.score]),
    );
  await cache.getOrLoadMany(ids, load, { key: (it) => `score:${it}` });
  await shop.sql(`UPDATE threads SET body = '' WHERE id = $1`, [ids[0]]);
  expect(await cache.get(`score:${ids[0]}`)).toBe(0);
  await shop.sql('UPDATE threads SET score = 1 WHERE id = $1', [ids[0]]);
  expect(await cache.get(`score:${ids[0]}`)).toBeUndefined();
});

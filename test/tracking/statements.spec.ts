import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { StatementReader } from '../../libs/cache-guard/src/postgres/track/statement-reader.js';
import { tagsOfTable } from '../../libs/cache-guard/src/postgres/track/tags.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { trackedDatabase, type TrackedDatabase } from './tracked-database.js';

const UUID = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11';
const SCHEMA = `
  CREATE EXTENSION citext;
  CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
  CREATE TYPE mood AS ENUM ('glad', 'sad');
  CREATE TABLE users (id int PRIMARY KEY, name text, karma int DEFAULT 0);
  CREATE TABLE posts (id int PRIMARY KEY, slug text UNIQUE, author_id int NOT NULL REFERENCES users ON DELETE CASCADE,
    title text, body text, loud text GENERATED ALWAYS AS (upper(title)) STORED);
  CREATE TABLE comments (id int PRIMARY KEY, post_id int REFERENCES posts ON DELETE CASCADE, user_id int REFERENCES users, body text);
  INSERT INTO users VALUES (1, 'ann'), (2, 'bob'), (3, 'cy');
  INSERT INTO posts VALUES (1, 'one', 1, 'One', ''), (2, 'two', 2, 'Two', ''), (3, 'three', 2, 'Three', '');
  INSERT INTO comments VALUES (1, 1, 2, 'hi'), (2, 2, 3, 'ho');
  CREATE TABLE things (n bigint, amount numeric, id uuid, mail citext, code char(4), word text COLLATE any_case, mood mood,
    day date, flag bool, label text);
  CREATE INDEX ON things (n, amount, id, mail, code, word, mood, day, flag, label);
  CREATE TABLE many (id int PRIMARY KEY, note text); INSERT INTO many SELECT generate_series(1, 100000);
  CREATE TABLE events (id int, region int, note text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
  CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1); CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
  INSERT INTO events VALUES (1, 1, '');
  CREATE TABLE animals (id int PRIMARY KEY, name text); CREATE TABLE dogs () INHERITS (animals);
  CREATE VIEW bylines AS SELECT p.id, p.title, u.id AS user_id, u.name FROM posts p JOIN users u ON u.id = p.author_id;
  CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM posts;
  CREATE SEQUENCE numbers;
  CREATE FUNCTION comment_count(p posts) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM comments WHERE post_id = p.id';
  CREATE FUNCTION name_of(int) RETURNS text LANGUAGE sql STABLE RETURN (SELECT name FROM users WHERE id = $1);
  CREATE FUNCTION is_named(int, text) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN name_of($1) = $2; END';
  CREATE OPERATOR === (leftarg = int, rightarg = text, function = is_named);
  CREATE FUNCTION dynamic() RETURNS int LANGUAGE plpgsql AS 'DECLARE n int; BEGIN EXECUTE ''SELECT 1'' INTO n; RETURN n; END';
  CREATE FUNCTION bump() RETURNS int LANGUAGE sql AS 'UPDATE users SET karma = 1 WHERE false RETURNING 1';
  CREATE TABLE notes (id int PRIMARY KEY, owner_id int, is_hidden bool); INSERT INTO notes VALUES (1, 1, false);
  ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own ON notes USING (NOT is_hidden AND owner_id IN (SELECT id FROM users WHERE name = 'ann'));
  CREATE ROLE reader; GRANT SELECT ON notes, users TO reader;
  CREATE SCHEMA private; CREATE TABLE private.secrets (id int); CREATE TABLE private.keys (id int); CREATE TABLE keys (id int);
  CREATE FUNCTION peek() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM private.secrets';
  CREATE SCHEMA a; CREATE TABLE a.carts (id int PRIMARY KEY, total int); INSERT INTO a.carts VALUES (1, 0);
  CREATE SCHEMA b; CREATE TABLE b.carts (LIKE a.carts INCLUDING ALL); INSERT INTO b.carts VALUES (1, 0)`;
const TRACKED = 'users posts comments things many events animals dogs notes keys a.carts b.carts'.split(' ');

let server: PostgresServer;
let db: TrackedDatabase;

beforeAll(async () => {
  server = await PostgresServer.start();
  db = await trackedDatabase(server, SCHEMA, TRACKED);
}, 60_000);
afterAll(async () => {
  await db?.close();
  await server.stop();
});

/** What a change does to a statement's result and to its entry. The change is then undone. */
async function effect(text: string, values: unknown[] | undefined, change: string, setup = '') {
  const read = async () => {
    await db.client.query(setup);
    const result = await db.read(text, values);
    await db.client.query('RESET ROLE; RESET search_path');
    return result;
  };
  await db.client.query('BEGIN');
  try {
    const before = await read();
    expect(before.untracked).toBeUndefined();
    const lost = await db.change(change);
    const isChanged = JSON.stringify((await read()).rows) !== JSON.stringify(before.rows);
    return `${isChanged ? 'changed' : 'same'}, ${lost.some((tag) => before.tags.includes(tag)) ? 'dropped' : 'kept'}`;
  } finally {
    await db.client.query('ROLLBACK');
  }
}

const times = (count: number, text: (n: number) => string) => [...Array(count).keys()].map(text).join(' ');

const NEW_USER = `INSERT INTO users VALUES (9, 'new')`;
const NEW_POST = `INSERT INTO posts VALUES (9, 'nine', 3, 'Nine', '')`;
const comment = (post: number) => `INSERT INTO comments VALUES (9, ${post}, 1, 'new')`;
const rename = (user: number) => `UPDATE users SET name = 'other' WHERE id = ${user}`;
const edit = (post: number, column = 'title') => `UPDATE posts SET ${column} = 'other' WHERE id = ${post}`;

describe('an entry is dropped by the first changes, and kept by the others', () => {
  it.each<[string, string[], string[], string?]>([
    ['SELECT title FROM posts WHERE id = 1', [edit(1), 'DELETE FROM users WHERE id = 1'], [edit(2), edit(1, 'body')]],
    [`SELECT * FROM posts WHERE slug = 'nine'`, [NEW_POST], [edit(1)]],
    ['SELECT loud FROM posts WHERE id IN (1, 2)', [edit(2)], [edit(3)]],
    ['SELECT p FROM posts p WHERE id = 1 OR id = 2', [edit(1, 'body')], [edit(3)]],
    ['SELECT count(*) FROM comments WHERE post_id = 1', [comment(1)], [comment(2), `UPDATE comments SET body = ''`]],
    ['SELECT id, title FROM posts ORDER BY id DESC LIMIT 1', [NEW_POST, edit(3)], [edit(1), edit(3, 'body')]],
    ['SELECT id, title FROM posts WHERE author_id = 2 ORDER BY id LIMIT 1', [edit(2)], [edit(3), NEW_POST]],
    [
      'SELECT p.id, u.id AS u, name FROM posts p JOIN users u ON u.id = author_id ORDER BY p.id LIMIT 1',
      [rename(1)],
      [rename(2), NEW_USER, 'UPDATE users SET karma = 1'],
    ],
    [
      `SELECT p.id, c.*, u.name FROM posts p LEFT JOIN comments c ON c.post_id = p.id LEFT JOIN users u ON u.id = c.user_id
        WHERE slug = 'one'`,
      [comment(1), rename(2)],
      [comment(2), rename(3), NEW_USER],
    ],
    [
      'SELECT p.id, count(c.id) FROM posts p LEFT JOIN comments c ON c.post_id = p.id GROUP BY p.id ORDER BY p.id LIMIT 1',
      [comment(1)],
      [comment(2)],
    ],
    [
      `SELECT p.id, n FROM posts p LEFT JOIN (SELECT post_id, count(*) n FROM comments GROUP BY 1) c ON post_id = p.id
        ORDER BY p.id LIMIT 1`,
      [comment(1)],
      [comment(2)],
    ],
    [
      `SELECT p.id, (SELECT json_agg(json_build_object('id', u.id, 'name', name)) FROM comments JOIN users u ON u.id = user_id
        WHERE post_id = p.id) FROM posts p WHERE slug = 'one'`,
      [comment(1), rename(2)],
      [comment(2), rename(3), NEW_USER],
    ],
    [`SELECT c.* FROM comments c JOIN posts p ON p.id = post_id WHERE slug = 'one'`, [comment(1)], [comment(2)]],
    ['SELECT count(DISTINCT p.id) FROM posts p LEFT JOIN comments c ON c.post_id = p.id', [NEW_POST], [comment(1)]],
    ['WITH own AS (SELECT * FROM posts) SELECT title FROM own WHERE id = 1', [edit(1)], [edit(2)]],
    ['SELECT * FROM bylines WHERE id = 1', [rename(1), edit(1)], [rename(2), edit(2)]],
    ['SELECT * FROM events_1 WHERE id = 1', ['UPDATE events SET region = 2'], ['INSERT INTO events VALUES (2, 1)']],
    ['SELECT * FROM events WHERE id = 2', ['INSERT INTO events_2 VALUES (2, 2)'], [`UPDATE events SET note = 'x'`]],
    ['SELECT * FROM animals WHERE id = 1', ['INSERT INTO dogs VALUES (1)'], ['INSERT INTO dogs VALUES (2)']],
    [
      'SELECT id FROM notes WHERE id = 1',
      ['UPDATE notes SET is_hidden = true', rename(1)],
      [edit(1)],
      'SET ROLE reader',
    ],
    ['SELECT p.comment_count FROM posts p WHERE id = 1', [comment(1)], [rename(1)]],
    [`SELECT id FROM posts WHERE author_id === 'ann'`, [rename(1)], [comment(1)]],
    ['SELECT id, rank() OVER (ORDER BY title) FROM posts WHERE author_id = 2 ORDER BY id', [edit(3)], [edit(1)]],
    [
      'SELECT * FROM posts WHERE id IN (SELECT id FROM posts WHERE author_id = 2 ORDER BY id LIMIT 1)',
      [edit(2)],
      [NEW_POST],
    ],
    [
      `WITH RECURSIVE up AS (SELECT id, author_id AS next, 0 AS steps FROM posts WHERE id = 3
        UNION ALL SELECT p.id, author_id, steps + 1 FROM posts p JOIN up ON p.id = next WHERE steps < 1) SELECT id FROM up`,
      ['UPDATE posts SET author_id = 1 WHERE id = 3'],
      [edit(3)],
    ],
    ['SELECT name_of(1)', [rename(1)], [edit(1)]],
    ['SELECT count(*) FROM posts GROUP BY ROLLUP (author_id)', [NEW_POST], [rename(1)]],
    ['SELECT * FROM carts', ['UPDATE a.carts SET total = 1'], ['UPDATE b.carts SET total = 1'], 'SET search_path = a'],
    ['SELECT * FROM carts', ['UPDATE b.carts SET total = 1'], ['UPDATE a.carts SET total = 1'], 'SET search_path = b'],
    ['SELECT sum(total) FROM carts', ['UPDATE b.carts SET total = 1'], [edit(1)], 'SET search_path = b'],
    [
      'SELECT x.id, (SELECT sum(total) FROM carts) FROM a.carts x',
      ['UPDATE b.carts SET total = 1'],
      [],
      'SET search_path = b',
    ],
    [
      'SELECT u.name AS id, p.id, title FROM posts p JOIN users u ON u.id = author_id ORDER BY p.id LIMIT 1',
      [edit(1)],
      [edit(2)],
    ],
    ['SELECT p.id, title, author_id AS id FROM posts p ORDER BY p.id DESC LIMIT 1', [edit(3)], [edit(1)]],
    ['SELECT * FROM keys', ['INSERT INTO keys VALUES (1)'], []],
    [
      `SELECT title /* a /* 'b */ */ FROM posts -- it's\n WHERE title <> E'\\'' AND body <> $x$'$x$ AND id = 1`,
      [edit(1)],
      [edit(2)],
    ],
    [`SELECT title FROM posts WHERE body <> E'a' -- goes on\n'\\' AND id = 1 --'`, [edit(2)], []],
    [
      `SELECT title FROM posts WHERE body NOT LIKE 'a\\%\\\\' ESCAPE '\\' AND slug <> '' AND id = 1`,
      [edit(1)],
      [edit(2)],
    ],
    [`SELECT title FROM posts WHERE slug = E'ni'\n'ne'`, [NEW_POST], []],
    ['SELECT title, id FROM posts ORDER BY -- ---\n 1 LIMIT 1', [`UPDATE posts SET title = 'A' WHERE id = 2`], []],
  ])('%s', async (text, dropping, keeping, setup = '') => {
    for (const change of dropping)
      expect([change, await effect(text, [], change, setup)]).toEqual([change, 'changed, dropped']);
    for (const change of keeping)
      expect([change, await effect(text, [], change, setup)]).toEqual([change, 'same, kept']);
  });
});

describe('a value that is spelt differently', () => {
  const row = `4, 20.5, '${UUID}', 'Me@X', 'ab', 'Word', 'glad', '2020-01-02', true, '4'`;
  const other = `5, 21, gen_random_uuid(), 'you', 'cd', 'x', 'sad', '2020-01-03', false, '5'`;

  it.each<[string, unknown[], 'kept' | 'dropped']>([
    ['n = $1', ['04'], 'kept'],
    ['n = $1', [' +4 '], 'kept'],
    ['n = $1', [4n], 'kept'],
    ['n = ANY($1::int[])', [[3, '04', null]], 'kept'],
    ['n = 4.00', [], 'kept'],
    ['n = 3.6::int', [], 'dropped'],
    ['n = 0.4e1', [], 'dropped'],
    ['n = ANY($1)', ['{4}'], 'dropped'],
    ['amount = $1', ['020.500'], 'kept'],
    ['amount = 20.46::numeric(5, 1)', [], 'dropped'],
    ['id = $1', [UUID.toUpperCase().replaceAll('-', '')], 'kept'],
    ['id = $1', [`{${UUID}}`], 'dropped'],
    ['mail = $1', ['mE@x'], 'kept'],
    [`code = 'ab  '`, [], 'kept'],
    [`word = 'WORD'`, [], 'dropped'],
    ['mood = CAST($1::text AS mood)', ['glad'], 'kept'],
    ['day = $1', ['2020-01-02'], 'kept'],
    ['day = $1', ['Jan 2 2020'], 'dropped'],
    ['flag = $1', [true], 'kept'],
    ['flag = $1', ['yes'], 'dropped'],
    ['label = $1', [4], 'kept'],
    ['label = $1', [Buffer.from('4')], 'dropped'],
    [`label = E'\\064'`, [], 'dropped'],
    [`label = '45'::varchar(1)`, [], 'dropped'],
    [`$1::char(4) <> '' AND label = $1`, ['4 '], 'dropped'],
    ['$1 <> code AND label = $1', ['4 '], 'dropped'],
    ['$1::int > 0 AND label = $1::text', ['04'], 'dropped'],
  ])('%s with %p is found, and by another row %s', async (condition, values, byOther) => {
    const text = `SELECT count(*) FROM things WHERE ${condition}`;
    expect(await effect(text, values, `INSERT INTO things VALUES (${row})`)).toBe('changed, dropped');
    expect(await effect(text, values, `INSERT INTO things VALUES (${other})`)).toBe(`same, ${byOther}`);
  });
});

it.each([
  ['mail', `'me@x'`, `'ME@x'`],
  ['amount', '20', '20.00'],
])('a key that is respelt drops the entries that show it: %s', async (column, before, after) => {
  const setup = `INSERT INTO things (${column}) SELECT ${before} WHERE NOT EXISTS (TABLE things)`;
  const text = `SELECT ${column} FROM things WHERE ${column} = ${before}`;
  expect(await effect(text, [], `UPDATE things SET ${column} = ${after}`, setup)).toBe('changed, dropped');
});

it.each([
  ['arrives after its child', `INSERT INTO posts VALUES (9, 'nine', 9)`, NEW_USER],
  ['leaves before its child', '', 'DELETE FROM users WHERE id = 1'],
])('a parent is seen if it %s, while foreign keys are not checked', async (_, setup, change) => {
  const text = 'SELECT count(*) FROM posts JOIN users u ON u.id = author_id';
  const unchecked = `SET LOCAL session_replication_role = replica; ${setup && `${setup} ON CONFLICT DO NOTHING`};
    DELETE FROM ${db.records}`;
  expect(await effect(text, [], change, unchecked)).toBe('changed, dropped');
});

describe('a statement', () => {
  const of = (text: string, more = {}) => db.reader.dependenciesOf({ text, ...more }) as any;

  it.each([
    'SELECT 1',
    'SELECT now(), pg_sleep(0)',
    'BEGIN',
    `SET x.y = -1; SHOW x.y`,
    '',
    '-- ping',
    'SELECT oid FROM pg_type',
  ])('of no table depends on nothing: %s', async (text) =>
    expect(await of(text)).toMatchObject({ tags: [], widened: [] }),
  );

  it.each([
    ['SELECT * FROM private.secrets', '"private"."secrets", which is not tracked'],
    ['SELECT count(*) FROM keys', '"private"."keys", which is not tracked'],
    ['SELECT peek()', '"private"."secrets", which is not tracked'],
    ['SELECT * FROM totals', 'a materialized view'],
    ['SELECT * FROM numbers', 'a sequence'],
    ['SELECT * FROM pg_class', 'not tracked'],
    ['SELECT * FROM information_schema.tables', 'not known'],
    ['SELECT * FROM nowhere', 'not known'],
    ['SELECT xmin FROM posts', 'system column'],
    ['SELECT * FROM (SELECT * FROM posts FOR SHARE) p', 'locks'],
    ['WITH gone AS (DELETE FROM posts RETURNING id) SELECT 1', 'writes'],
    ['SELECT * INTO copy FROM posts', 'writes'],
    ['SELECT bump()', 'may write'],
    ['SELECT dynamic()', 'builds its SQL'],
    [`SELECT nextval('numbers')`, 'nextval()'],
    [`SELECT table_to_xml('posts', true, true, '')`, 'table_to_xml()'],
    ['SELECT enum_range(NULL::mood)', 'enum_range()'],
    [`SELECT col_description('posts'::regclass, 1)`, 'col_description()'],
    [`SELECT to_regclass('later')`, 'to_regclass()'],
    ['FETCH 1 FROM earlier', 'no SELECT'],
    [`SET TRANSACTION SNAPSHOT '1'`, 'snapshot'],
    // With standard_conforming_strings = off, the condition on id is part of the string.
    [`SELECT title FROM posts WHERE body <> 'a\\' AND id = 1 --'`, 'backslash'],
    [`SELECT title FROM posts WHERE body IN ('a', 'b\\') AND id = 1 --')`, 'backslash'],
    [`SELECT 'secret`, 'cannot be parsed'],
    [`SELECT secret secret secret`, 'cannot be parsed'],
  ])('is not tracked: %s', async (text, reason) => {
    expect(await of(text)).toEqual({ untracked: expect.stringContaining(reason) });
  });

  it('is not tracked if a temporary table hides the tracked one', async () => {
    await db.read('SELECT id FROM users');
    await db.client.query('BEGIN; CREATE TEMPORARY TABLE users (id int)');
    const { untracked } = await db.read('SELECT id FROM users');
    await db.client.query('ROLLBACK');
    expect(untracked).toContain('temporary');
  });

  it('has a few wide tags, for the columns that it uses', async () => {
    const { wideTags } = await of('SELECT title FROM posts WHERE id = 1');
    const suffixes = ['', ':insert', ':delete', ':update:id', ':update:title'];
    expect(wideTags).toEqual(suffixes.map((suffix) => `pg:public.posts${suffix}`));
  });

  it('is known by its shape, whatever its values and the length of its lists', async () => {
    await of(`SELECT * FROM posts WHERE id IN (1) AND title = 'a' AND author_id IN ($1) OFFSET 1 /* trace 1 */`);
    const text = `SELECT * FROM posts WHERE id IN (2, 3) AND title = 'it''s' AND author_id IN ($1,$2) OFFSET 20 /* trace 2 */`;
    expect(of(text).tags.filter((tag) => tag.includes(':id='))).toHaveLength(4);
  });

  it('takes what it needs before the app can change it', async () => {
    const text = 'SELECT p.id, name, author_id FROM posts p LEFT JOIN users u ON u.id = author_id WHERE p.id = ANY($1)';
    const values = [[1]];
    const { fields, rows } = await db.client.query(text, values);
    const known = () => of(text, { values, fields, rows });
    const first = known();
    [values[0]![0], rows[0].author_id] = [2, 2];
    await first;
    [values[0]![0], rows[0].author_id] = [1, 1];
    expect(await first).toEqual(known());
  });

  it.each<[string, unknown[] | undefined]>([
    ['no rows are given', undefined],
    ['a parser rounded the key', [{ id: 2 ** 53, title: '' }]],
    ['a parser made an object of the key', [{ id: {}, title: '' }]],
    ['the key is under another name', [{ ID: 1, title: '' }]],
  ])('is widened, with a reason, if %s', async (_, rows) => {
    const text = 'SELECT id, title FROM posts';
    const { tags, widened } = await of(text, { fields: (await db.client.query(text)).fields, rows });
    expect(tags).toContain('pg:public.posts:update:title');
    expect(widened).toEqual([{ table: '"public"."posts"', reason: expect.stringContaining('does not tell its rows') }]);
  });

  it('with 100,000 rows or values has a few tags', async () => {
    const ids = Array.from({ length: 100_000 }, (_, id) => id);
    const whole = tagsOfTable('"public"."many"');
    expect((await db.read('SELECT * FROM many')).tags).toEqual(whole);
    expect((await of(`SELECT * FROM many WHERE id IN (${ids})`)).tags).toEqual(whole);
    expect((await of('SELECT * FROM many WHERE id = ANY($1)', { values: [ids] })).tags).toEqual(whole);
  });

  const doubling = Array.from({ length: 40 }, (_, n) => `c${n + 1} AS (SELECT a.id FROM c${n} a, c${n} b)`);
  it.each([
    ['nested subqueries', `${'SELECT * FROM ('.repeat(900)}SELECT * FROM posts${') s'.repeat(900)}`],
    ['nested parentheses', `SELECT ${'('.repeat(40_000)}id${')'.repeat(40_000)} FROM posts`],
    ['a long chain of operators', `SELECT ${'id+'.repeat(30_000)}id FROM posts`],
    ['a chain of operators', `SELECT ${'id+'.repeat(1500)}id FROM posts`],
    ['many alternatives', `SELECT * FROM posts WHERE ${'id = 1 OR '.repeat(6000)}false`],
    ['many unions', `${'SELECT * FROM posts UNION '.repeat(2000)}SELECT * FROM posts`],
    ['queries that double', `WITH c0 AS (SELECT * FROM posts), ${doubling} SELECT * FROM c40`],
    ['columns that double', `${'SELECT *, * FROM ('.repeat(60)}SELECT * FROM posts${') s'.repeat(60)}`],
    ['nested JSON', `SELECT ${'json_build_array(p, '.repeat(500)}id${')'.repeat(500)} FROM posts p`],
    ['megabytes of SQL', `SELECT ${'id, '.repeat(2_000_000)}id FROM posts`],
    ['a huge string', `SELECT * FROM posts WHERE body = E'${'\\n'.repeat(5_000_000)}'`],
    ['open quotes', `SELECT * FROM posts WHERE ${'$a$ "'.repeat(100_000)}`],
  ])('with %s is followed or refused, and the parser goes on', async (name, text) => {
    const { untracked, tags } = await of(text);
    if (untracked === undefined) expect(tags).toEqual(expect.arrayContaining(['pg:public.posts:insert']));
    expect((await of(`SELECT id AS "${name}" FROM posts WHERE id = 1`)).widened).toEqual([]);
  });

  it.each([
    ['joins', `SELECT p0.id FROM posts p0 ${times(60, (n) => `JOIN posts p${n + 1} ON p${n + 1}.id = p${n}.id`)}`],
    ['subqueries', `${times(90, () => 'SELECT id FROM posts WHERE id IN (')} SELECT 1 ${')'.repeat(90)}`],
  ])('with a long chain of %s on one key is not followed to its end', async (_, text) => {
    expect((await of(text)).widened).toEqual([{ table: '"public"."posts"', reason: 'it is too large' }]);
  });

  it('is narrowed through a dozen joins on one key', async () => {
    const joins = times(12, (n) => `JOIN posts p${n + 1} ON p${n + 1}.id = p${n}.id`);
    expect((await of(`SELECT p0.title FROM posts p0 ${joins} WHERE p0.id = 1`)).widened).toEqual([]);
  });

  it('is refused while the catalog is out of reach, without naming its host, and then tracked', async () => {
    let isAway = true;
    const away = Object.assign(new Error('getaddrinfo ENOTFOUND db.internal'), { code: 'ENOTFOUND' });
    const rows = (select: string) => (isAway ? Promise.reject(away) : db.connection.rows<any>(select));
    const reader = new StatementReader({ rows }, db.recordings);
    expect(await reader.dependenciesOf({ text: 'TABLE posts' })).toEqual({
      untracked: 'it could not be looked up (ENOTFOUND)',
    });
    isAway = false;
    expect(await reader.dependenciesOf({ text: 'TABLE posts' })).toMatchObject({ tables: ['"public"."posts"'] });
  });

  it('follows a new definition once the reader forgets', async () => {
    await db.client.query('CREATE VIEW latest AS SELECT id FROM posts');
    db.reader.forget();
    expect((await of('TABLE latest')).tables).toEqual(['"public"."posts"', '"public"."latest"']);
    await db.client.query('CREATE OR REPLACE VIEW latest AS SELECT id FROM users');
    db.reader.forget();
    expect((await of('TABLE latest')).tables).toEqual(['"public"."users"', '"public"."latest"']);
  });
});

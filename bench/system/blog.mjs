// A blog: its tables, its pages, its writes, and the tags that a careful developer would give them.
import { seededRandom, zipf } from '../harness/random.mjs';

const [USERS, TOPICS, ARTICLES, COMMENTS, FOLLOWS] = [100, 10, 500, 2500, 500];
const [WRITE_SHARE, SKEW, LATEST_PAGES] = [0.03, 0.9, 3];

const series = (count) => `FROM generate_series(1, ${count}) n`;
const CREATED = 'created_at timestamptz NOT NULL DEFAULT clock_timestamp()';

/** Creates and fills the tables. */
export const SCHEMA = `
  CREATE TABLE users (id int PRIMARY KEY, handle text NOT NULL UNIQUE, bio text NOT NULL, ${CREATED});
  CREATE TABLE articles (id int PRIMARY KEY, slug text NOT NULL UNIQUE, author_id int NOT NULL REFERENCES users,
    topic text NOT NULL, title text NOT NULL, body text NOT NULL, likes int NOT NULL DEFAULT 0, ${CREATED});
  CREATE TABLE comments (id serial PRIMARY KEY, article_id int NOT NULL REFERENCES articles,
    author_id int NOT NULL REFERENCES users, body text NOT NULL, ${CREATED});
  CREATE TABLE follows (follower_id int REFERENCES users, followee_id int REFERENCES users,
    PRIMARY KEY (follower_id, followee_id));
  CREATE INDEX ON articles (created_at);
  CREATE INDEX ON articles (author_id, created_at);
  CREATE INDEX ON articles (topic, created_at);
  CREATE INDEX ON comments (article_id, id);
  CREATE INDEX ON follows (followee_id);
  INSERT INTO users SELECT n, 'user' || n, 'Writes about things.' ${series(USERS)};
  INSERT INTO articles SELECT n, 'article-' || n, n * 7 % ${USERS} + 1, 'topic' || n % ${TOPICS}, 'The title of article ' || n,
    repeat('A sentence of the article. ', 30), 0, now() - (${ARTICLES} - n) * interval '1h' ${series(ARTICLES)};
  INSERT INTO comments (article_id, author_id, body)
    SELECT n % ${ARTICLES} + 1, n * 11 % ${USERS - 1} + 1, 'A comment of a line or so, with the number ' || n ${series(COMMENTS)};
  INSERT INTO follows SELECT n % ${USERS} + 1, n * 13 % ${USERS - 3} + 1 ${series(FOLLOWS)};
  ANALYZE`;

const list = (where, rest = '') => `SELECT a.id, a.slug, a.title, a.likes, a.created_at, a.author_id, u.handle
  FROM articles a JOIN users u ON u.id = a.author_id ${where} ORDER BY a.created_at DESC LIMIT 10 ${rest}`;
const SQL = {
  article: 'SELECT a.*, u.handle, u.bio FROM articles a JOIN users u ON u.id = a.author_id WHERE a.slug = $1',
  comments: `SELECT c.*, u.handle FROM comments c JOIN users u ON u.id = c.author_id
    WHERE c.article_id = $1 ORDER BY c.id DESC LIMIT 10`,
  latest: list('', 'OFFSET $1'),
  topic: list('WHERE a.topic = $1'),
  author: list('WHERE a.author_id = $1'),
  profile: `SELECT u.*, (SELECT count(*)::int FROM follows WHERE followee_id = u.id) AS followers
    FROM users u WHERE u.handle = $1`,
  following: 'SELECT followee_id FROM follows WHERE follower_id = $1 ORDER BY 1',
  feed: list('WHERE a.author_id = ANY($1)'),
};
/** What a list shows of an article. No tag stands for a handle, which never changes. */
const cards = (articles) => articles.map(({ id }) => `card:${id}`);

/** Each page's share of the reads, what it is asked for, how it is loaded, and its tags by table and by hand. */
export const PAGES = {
  article: {
    share: 35,
    of: ({ article }) => `article-${article}`,
    load: async (sql, slug) => (await sql(SQL.article, [slug]))[0],
    tables: ['articles', 'users'],
    tags: (article) => [`article:${article.id}`, `bio:${article.author_id}`],
  },
  comments: {
    share: 20,
    of: ({ article }) => article,
    load: (sql, id) => sql(SQL.comments, [id]),
    tables: ['comments', 'users'],
    tags: (_, id) => [`comments:${id}`],
  },
  latest: {
    share: 10,
    of: ({ page }) => page,
    load: (sql, page) => sql(SQL.latest, [10 * page]),
    tables: ['articles', 'users'],
    tags: (articles) => ['latest', ...cards(articles)],
  },
  topic: {
    share: 10,
    of: ({ topic }) => topic,
    load: (sql, topic) => sql(SQL.topic, [topic]),
    tables: ['articles', 'users'],
    tags: (articles, topic) => [`topic:${topic}`, ...cards(articles)],
  },
  author: {
    share: 8,
    of: ({ user }) => user,
    load: (sql, id) => sql(SQL.author, [id]),
    tables: ['articles', 'users'],
    tags: (articles, id) => [`author:${id}`, ...cards(articles)],
  },
  profile: {
    share: 9,
    of: ({ user }) => `user${user}`,
    load: async (sql, handle) => (await sql(SQL.profile, [handle]))[0],
    tables: ['users', 'follows'],
    tags: (user) => [`profile:${user.id}`],
  },
  feed: {
    share: 8,
    of: ({ user }) => user,
    async load(sql, id) {
      const following = (await sql(SQL.following, [id])).map((row) => row.followee_id);
      return { following, articles: await sql(SQL.feed, [following]) };
    },
    tables: ['follows', 'articles', 'users'],
    tags: ({ following, articles }, id) => [
      `following:${id}`,
      ...following.map((author) => `author:${author}`),
      ...cards(articles),
    ],
  },
};

/** Each write's share of the writes, its statement with its values, and what it invalidates by table and by hand. */
export const WRITES = {
  comment: {
    share: 35,
    text: 'INSERT INTO comments (article_id, author_id, body) VALUES ($1, $2, $3)',
    of: ({ article, anyone, text }) => [article, anyone, text],
    tables: ['comments'],
    tags: ([id]) => [`comments:${id}`],
  },
  like: {
    share: 30,
    text: 'UPDATE articles SET likes = likes + 1 WHERE id = $1',
    of: ({ article }) => [article],
    tables: ['articles'],
    tags: ([id]) => [`article:${id}`, `card:${id}`],
  },
  post: {
    share: 10,
    text: `INSERT INTO articles (id, slug, author_id, topic, title, body)
      VALUES ($1::int, 'article-' || $1, $2, $3, $4, repeat('A sentence of the article. ', 30))`,
    of: ({ newest, anyone, topic, text }) => [newest + 1, anyone, topic, text],
    tables: ['articles'],
    tags: ([, author, topic]) => ['latest', `author:${author}`, `topic:${topic}`],
  },
  edit: {
    share: 10,
    text: `UPDATE articles SET body = repeat('A sentence of the article. ', 30) || $2 WHERE id = $1`,
    of: ({ article, text }) => [article, text],
    tables: ['articles'],
    tags: ([id]) => [`article:${id}`],
  },
  bio: {
    share: 5,
    text: 'UPDATE users SET bio = $2 WHERE id = $1',
    of: ({ anyone, text }) => [anyone, text],
    tables: ['users'],
    tags: ([id]) => [`bio:${id}`, `profile:${id}`],
  },
  follow: {
    share: 10,
    text: 'INSERT INTO follows VALUES ($1, $2) ON CONFLICT DO NOTHING',
    of: ({ anyone, user }) => [anyone, user],
    tables: ['follows'],
    tags: ([follower, followee]) => [`following:${follower}`, `profile:${followee}`],
  },
};

/** The same operations in every run: `{ page, input }` or `{ write, values }`. The newest articles get the most. */
export class Operations {
  #random = seededRandom();
  #ranks = [ARTICLES, USERS, TOPICS, LATEST_PAGES].map((count) => zipf(count, SKEW, this.#random));
  #newest = ARTICLES;
  #count = 0;

  /** The next operations. */
  take(length) {
    return Array.from({ length }, () => this.#next());
  }

  /** One read of each page that there is now. */
  everyPage() {
    const reads = new Map();
    for (let rank = 0; rank < ARTICLES; rank++) {
      const choices = this.#choices([rank, rank % USERS, rank % TOPICS, rank % LATEST_PAGES]);
      for (const [page, { of }] of Object.entries(PAGES)) reads.set(page + of(choices), { page, input: of(choices) });
    }
    return [...reads.values()];
  }

  #next() {
    const choices = this.#choices(this.#ranks.map((draw) => draw()));
    if (this.#random() >= WRITE_SHARE) {
      const page = this.#pick(PAGES);
      return { page, input: PAGES[page].of(choices) };
    }
    const write = this.#pick(WRITES);
    if (write === 'post') this.#newest++;
    const anyone = 1 + Math.floor(this.#random() * USERS);
    return { write, values: WRITES[write].of({ ...choices, anyone, text: `A line of new text, ${++this.#count}` }) };
  }

  #choices([article, user, topic, page]) {
    return { newest: this.#newest, article: this.#newest - article, user: user + 1, topic: `topic${topic}`, page };
  }

  #pick(kinds) {
    let point = 100 * this.#random();
    return Object.keys(kinds).find((name) => (point -= kinds[name].share) < 0);
  }
}

import type { Random } from '../../chaos/random.js';

/** A relation to one row by a column of this table, or to many by a column of theirs. */
export type Relation = { table: string; by: string; isMany?: boolean };

/** Every table has an integer `id` too. */
export interface Table {
  columns: Record<string, 'int' | 'text'>;
  relations: Record<string, Relation>;
}

export interface With {
  [relation: string]: With;
}

/** A read that each library writes in its own SQL. With `order`, it is a page of ten, highest first. */
export interface Find {
  table: string;
  where?: Record<string, string | number>;
  with?: With;
  order?: string;
  page?: number;
  isCount?: boolean;
}

/** Hand-written SQL, with its parameters. */
export type Raw = [string, ...unknown[]];

export interface App {
  tables: Record<string, Table>;
  /** Indexes and rows. */
  setup: string;
  read(random: Random): Find | Raw;
  write(random: Random): string;
}

/** From 1 to `count`, and mostly low: the chance falls as one over the rank. */
const skewed = (random: Random, count: number) => Math.floor((count + 1) ** random.fraction());
const one = (table: string, by: string): Relation => ({ table, by });
const many = (table: string, by: string): Relation => ({ table, by, isMany: true });
const choose = <T>(random: Random, choices: [number, () => T][]): T =>
  choices[Number(random.weighted({ ...choices.map(([weight]) => weight) } as any))]![1]();
const series = (count: number) => `FROM generate_series(1, ${count}) n`;

/** The app's tables, with their foreign keys. */
export function schemaOf({ tables, setup }: App): string {
  const definitions = Object.entries(tables).map(([name, { columns, relations }]) => {
    const parents = Object.values(relations).filter(({ isMany }) => !isMany);
    return `CREATE TABLE ${name} (id serial PRIMARY KEY, ${[
      ...Object.entries(columns).map(([column, type]) => `${column} ${type} NOT NULL`),
      ...parents.map(({ table, by }) => `${by} int NOT NULL REFERENCES ${table} ON DELETE CASCADE`),
    ]})`;
  });
  return [...definitions, setup, 'ANALYZE'].join(';');
}

export const BLOG: App = {
  tables: {
    users: { columns: { name: 'text', bio: 'text' }, relations: { posts: many('posts', 'author_id') } },
    posts: {
      columns: { slug: 'text', title: 'text', body: 'text', status: 'text', likes: 'int', created: 'int' },
      relations: { author: one('users', 'author_id'), comments: many('comments', 'post_id') },
    },
    comments: {
      columns: { body: 'text' },
      relations: { post: one('posts', 'post_id'), user: one('users', 'user_id') },
    },
    follows: { columns: { followee_id: 'int', follower_id: 'int' }, relations: {} },
  },
  setup: `CREATE UNIQUE INDEX ON posts (slug); CREATE INDEX ON follows (follower_id, followee_id);
    INSERT INTO users (name, bio) SELECT 'user ' || n, '' ${series(50)};
    INSERT INTO posts (slug, title, body, status, likes, created, author_id)
      SELECT 'post-' || n, 'Post ' || n, '', CASE WHEN n % 10 = 0 THEN 'draft' ELSE 'live' END, 0, -n, n * 7 % 50 + 1 ${series(300)};
    INSERT INTO comments (body, post_id, user_id) SELECT '', n % 300 + 1, n * 11 % 47 + 1 ${series(900)};
    INSERT INTO follows (follower_id, followee_id) SELECT n % 50 + 1, n * 13 % 49 + 1 ${series(400)}`,
  read(random) {
    const [post, user, page] = [skewed(random, 100), skewed(random, 30), skewed(random, 5)];
    const feed = `SELECT p.id, p.title, u.id AS author_id, u.name FROM posts p JOIN users u ON u.id = p.author_id
      WHERE p.author_id IN (SELECT followee_id FROM follows WHERE follower_id = $1) ORDER BY p.created DESC LIMIT 10`;
    const counted = `SELECT p.id, p.title, count(c.id) FROM posts p LEFT JOIN comments c ON c.post_id = p.id
      GROUP BY p.id ORDER BY p.created DESC LIMIT 10 OFFSET $1`;
    return choose<Find | Raw>(random, [
      [35, () => ({ table: 'posts', where: { slug: `post-${post}` }, with: { author: {}, comments: { user: {} } } })],
      [20, () => ({ table: 'posts', where: { status: 'live' }, with: { author: {} }, order: 'created', page })],
      [10, () => ({ table: 'users', where: { id: user }, with: { posts: {} } })],
      [8, () => ({ table: 'comments', where: { post_id: post }, with: { user: {} }, order: 'id' })],
      [10, () => ({ table: 'comments', where: { post_id: post }, isCount: true })],
      [2, () => ({ table: 'posts', where: { status: 'live' }, isCount: true })],
      [10, () => [feed, user]],
      [5, () => [counted, 10 * (page - 1)]],
    ]);
  },
  write(random) {
    const [post, user, text] = [skewed(random, 300), 1 + random.below(50), `'${random.below(1e9)}'`];
    return choose(random, [
      [35, () => `UPDATE posts SET likes = likes + 1 WHERE id = ${post}`],
      [30, () => `INSERT INTO comments (body, post_id, user_id) VALUES (${text}, ${post}, ${user})`],
      [5, () => `DELETE FROM comments WHERE id = ${random.below(900)}`],
      [8, () => `UPDATE posts SET ${random.pick(['title', 'body'])} = ${text} WHERE id = ${post}`],
      [
        7,
        () => `INSERT INTO posts (slug, title, body, status, likes, created, author_id)
          SELECT ${text}, '', '', '${random.pick(['live', 'live', 'draft'])}', 0, max(created) + 1, ${user} FROM posts`,
      ],
      [7, () => `UPDATE users SET ${random.pick(['name', 'bio'])} = ${text} WHERE id = ${user}`],
      [3, () => `INSERT INTO users (name, bio) VALUES (${text}, '')`],
      [5, () => `INSERT INTO follows (follower_id, followee_id) VALUES (${skewed(random, 50)}, ${user})`],
    ]);
  },
};

export const SHOP: App = {
  tables: {
    categories: { columns: { slug: 'text' }, relations: { products: many('products', 'category_id') } },
    customers: { columns: { name: 'text', points: 'int' }, relations: {} },
    products: {
      columns: { name: 'text', price: 'int', stock: 'int' },
      relations: { category: one('categories', 'category_id'), reviews: many('reviews', 'product_id') },
    },
    reviews: {
      columns: { stars: 'int' },
      relations: { product: one('products', 'product_id'), customer: one('customers', 'customer_id') },
    },
    orders: {
      columns: { status: 'text' },
      relations: { customer: one('customers', 'customer_id'), items: many('items', 'order_id') },
    },
    items: {
      columns: { quantity: 'int' },
      relations: { order: one('orders', 'order_id'), product: one('products', 'product_id') },
    },
  },
  setup: `CREATE UNIQUE INDEX ON categories (slug);
    INSERT INTO categories (slug) SELECT 'category-' || n ${series(10)};
    INSERT INTO customers (name, points) SELECT 'customer ' || n, 0 ${series(60)};
    INSERT INTO products (name, price, stock, category_id) SELECT 'product ' || n, n * 37 % 401 * 1000 + n, 900, n % 10 + 1 ${series(400)};
    INSERT INTO reviews (stars, product_id, customer_id) SELECT n % 5 + 1, n % 400 + 1, n % 59 + 1 ${series(800)};
    INSERT INTO orders (status, customer_id) SELECT 'paid', n % 60 + 1 ${series(200)};
    INSERT INTO items (quantity, order_id, product_id) SELECT 1, n % 200 + 1, n * 17 % 400 + 1 ${series(400)}`,
  read(random) {
    const [product, customer, category] = [skewed(random, 100), skewed(random, 30), skewed(random, 10)];
    const rated = `SELECT p.id, p.category_id, p.name, p.price, (SELECT avg(stars) FROM reviews WHERE product_id = p.id)
      FROM products p JOIN categories c ON c.id = p.category_id WHERE c.slug = $1 ORDER BY p.id DESC LIMIT 10`;
    const best = `SELECT p.id, p.name, sum(quantity) FROM items JOIN products p ON p.id = product_id
      GROUP BY p.id ORDER BY 3 DESC, 1 LIMIT 5`;
    return choose<Find | Raw>(random, [
      [35, () => ({ table: 'products', where: { id: product }, with: { category: {}, reviews: { customer: {} } } })],
      [25, () => ({ table: 'products', where: { category_id: category }, order: 'price', page: skewed(random, 3) })],
      [8, () => ({ table: 'products', where: { category_id: category }, isCount: true })],
      [
        12,
        () => ({ table: 'orders', where: { customer_id: customer }, with: { items: { product: {} } }, order: 'id' }),
      ],
      [5, () => ({ table: 'categories' })],
      [10, () => [rated, `category-${category}`]],
      [3, () => [best]],
      [2, () => ['SELECT id, name, price FROM products WHERE name ILIKE $1 ORDER BY name LIMIT 10', `% ${category}%`]],
    ]);
  },
  write(random) {
    const [product, customer] = [skewed(random, 400), skewed(random, 60)];
    return choose(random, [
      [
        40,
        () => `INSERT INTO orders (status, customer_id) VALUES ('paid', ${customer});
          INSERT INTO items (quantity, order_id, product_id) VALUES (1, currval('orders_id_seq'), ${product});
          UPDATE products SET stock = stock - 1 WHERE id = ${product}`,
      ],
      [20, () => `UPDATE orders SET status = status || '!' WHERE id = ${1 + random.below(200)}`],
      [15, () => `INSERT INTO reviews (stars, product_id, customer_id) VALUES (5, ${product}, ${customer})`],
      [10, () => `UPDATE products SET price = price + 1000 WHERE id = ${product}`],
      [5, () => `UPDATE customers SET points = points + 1 WHERE id = ${customer}`],
      [5, () => `INSERT INTO customers (name, points) VALUES ('new', 0)`],
      [
        5,
        () => `INSERT INTO products (name, price, stock, category_id)
          VALUES ('new', ${random.below(400) * 1000 + 500 + random.below(500)}, 9, ${1 + random.below(10)})`,
      ],
    ]);
  },
};

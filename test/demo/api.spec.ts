import { once } from 'node:events';
import { request } from 'node:http';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { until } from '../support/until.js';
import { startDemo, type Demo } from './demo-process.js';

let demo: Demo;
beforeAll(async () => {
  demo = await startDemo();
  // A Redis that was slow to connect is distrusted for a moment, and until then the Bloom filter answers "maybe".
  let missing = 2_000_000;
  await until(async () => (await queriesDuring(() => demo.get(`/products/${missing++}`))) === 0);
}, 120_000);
afterAll(() => demo?.stop());

async function queriesDuring(work: () => Promise<unknown>) {
  const before = await demo.queries();
  await work();
  return (await demo.queries()) - before;
}

const times = <T>(count: number, make: (n: number) => Promise<T>) =>
  Promise.all(Array.from({ length: count }, (_, n) => make(n)));

describe('the product API', () => {
  it('is seeded with 10,000 products, and pages through them', async () => {
    const { body } = await demo.get('/products?page=2&pageSize=3');
    expect(body).toMatchObject({ total: 10_000, page: 2, items: [{ id: 4 }, { id: 5 }, { id: 6 }] });
  });

  it('searches names in any case, and takes SQL wildcards and quotes as text', async () => {
    const { body } = await demo.get('/products?search=WALNUT%20lamp');
    expect(body.total).toBeGreaterThan(100);
    for (const { name } of body.items) expect(name).toContain('walnut lamp');
    for (const search of ['%', '_', "' OR true --"]) {
      expect((await demo.get(`/products?search=${encodeURIComponent(search)}`)).body.total).toBe(0);
    }
  });

  it('makes one query for a hundred requests for a cold product', async () => {
    expect(await queriesDuring(() => times(100, () => demo.get('/products/4242')))).toBe(1);
    expect(await demo.get('/products/4242')).toMatchObject({ cache: 'HIT', body: { id: 4242 } });
  });

  it('has the best sellers cached before their first request', async () => {
    const [first] = (await demo.get('/products/bestsellers')).body;
    expect((await demo.get(`/products/${first.id}`)).cache).toBe('HIT');
  });

  it('answers missing ids with a 404 and no query', async () => {
    const ask = async (n: number) => expect((await demo.get(`/products/${3_000_000_000 + n}`)).status).toBe(404);
    expect(await queriesDuring(() => times(50, ask))).toBe(0);
  });

  it('fetches only the summaries that it lacks, in one query', async () => {
    await demo.get('/products/summaries?ids=31,32');
    let found: { id: number }[] = [];
    const ask = async () => (found = (await demo.get('/products/summaries?ids=33,999999,31,34')).body);
    expect([await queriesDuring(ask), await queriesDuring(ask)]).toEqual([1, 0]);
    expect(found.map(({ id }) => id)).toEqual([33, 31, 34]);
  });

  it('shows a create, an update and a delete at once in the product, its summary, its stock and searches', async () => {
    const id = 10_001;
    const seen = async () => ({
      product: (await demo.get(`/products/${id}`)).body.priceCents,
      summary: (await demo.get(`/products/summaries?ids=${id}`)).body[0]?.priceCents,
      search: (await demo.get('/products?search=zither')).body.items[0]?.priceCents,
      stock: (await demo.get(`/products/${id}/stock`)).status,
    });
    expect(await seen()).toEqual({ stock: 404 });

    const created = await demo.send('POST', '/products', { name: 'Zither', priceCents: 100 });
    expect(created).toMatchObject({ status: 201, body: { id } });
    expect(await seen()).toEqual({ product: 100, summary: 100, search: 100, stock: 200 });

    const updated = await demo.send('PATCH', `/products/${id}`, { priceCents: 200 });
    expect(updated.body).toMatchObject({ name: 'Zither', priceCents: 200 });
    expect(await seen()).toEqual({ product: 200, summary: 200, search: 200, stock: 200 });

    expect((await demo.send('DELETE', `/products/${id}`)).status).toBe(204);
    expect(await seen()).toEqual({ stock: 404 });
    expect((await demo.send('DELETE', `/products/${id}`)).status).toBe(404);
  });

  it('shows a product that is inserted, repriced, restocked and deleted with SQL', async () => {
    const client = new pg.Client(demo.databaseUrl);
    await client.connect();
    const seen = async () =>
      JSON.stringify([
        (await demo.get('/products/20000')).body.priceCents,
        (await demo.get('/products?search=oboe')).body.items[0]?.priceCents,
        (await demo.get('/products/20000/stock')).body.available,
      ]);
    const after = async (sql: string, expected: unknown[]) => {
      await client.query(sql);
      await until(async () => (await seen()) === JSON.stringify(expected), 5000);
    };
    try {
      expect(await seen()).toBe('[null,null,null]');
      await after(`INSERT INTO products VALUES (20000, 'Oboe', '', 100)`, [100, 100, 0]);
      await after('UPDATE products SET price_cents = 200, stock = 3 WHERE id = 20000', [200, 200, 3]);
      await after('DELETE FROM products WHERE id = 20000', [null, null, null]);
    } finally {
      await client.end();
    }
  });

  it('keeps a page and a list through an order, which changes no column that they show', async () => {
    const sources = () => Promise.all(['/products/9', '/products'].map(async (path) => (await demo.get(path)).cache));
    await sources();
    expect((await demo.send('POST', '/products/9/orders', { quantity: 1 })).status).toBe(201);
    expect(await sources()).toEqual(['HIT', 'HIT']);
  });

  it('never oversells, and shows the committed stock after orders that raced with reads', async () => {
    await demo.send('PUT', '/products/77/stock', { available: 10 });
    const read = () => demo.get('/products/77/stock');
    expect(await queriesDuring(async () => expect((await read()).body).toEqual({ available: 10 }))).toBe(0);

    const order = async () =>
      (await Promise.all([demo.send('POST', '/products/77/orders', { quantity: 1 }), read()]))[0];
    const statuses = (await times(15, order)).map(({ status }) => status);
    expect(statuses.sort()).toEqual([...Array(10).fill(201), ...Array(5).fill(409)]);
    expect((await read()).body).toEqual({ available: 0 });
  });

  it.each<[string, string, unknown, string]>([
    ['GET', '/products/abc', undefined, 'whole number'],
    ['GET', '/products/1.5', undefined, 'whole number'],
    ['GET', `/products/${'9'.repeat(30)}`, undefined, 'whole number'],
    ...['1e3', '0x10', '0b1', '%201', '+1', '-1', '1.0'].flatMap((id): [string, string, undefined, string][] => [
      ['GET', `/products/${id}`, undefined, 'whole number'],
      ['DELETE', `/products/${id}`, undefined, 'whole number'],
      ['GET', `/products/${id}/stock`, undefined, 'whole number'],
      ['GET', `/products/summaries?ids=1,${id}`, undefined, 'ids must be a whole number'],
      ['GET', `/products?page=${id}`, undefined, 'page must be a whole number'],
      ['GET', `/products?pageSize=${id}`, undefined, 'pageSize must be a whole number'],
    ]),
    ['GET', '/products?page=0', undefined, 'page'],
    ['GET', '/products?pageSize=101', undefined, 'pageSize'],
    ['GET', '/products?search=%00', undefined, 'NUL'],
    ['GET', '/products?search=a&search=b', undefined, 'search'],
    ['GET', '/products/summaries?ids=1,x', undefined, 'ids'],
    ['POST', '/products', { name: '', priceCents: 1 }, 'name'],
    ['POST', '/products', { name: 'a', priceCents: 2 ** 31 }, 'priceCents'],
    ['POST', '/products', { name: 'a', priceCents: 1, id: 5 }, 'id'],
    ['POST', '/products', [], 'name'],
    ['PATCH', '/products/1', {}, 'nothing to change'],
    ['PATCH', '/products/1', undefined, 'nothing to change'],
    ['PUT', '/products/1/stock', { available: -1 }, 'available'],
    ['POST', '/products/1/orders', undefined, 'quantity'],
  ])('refuses %s %s %j with a 400 that names the cause', async (method, path, body, cause) => {
    const response = await demo.send(method, path, body);
    expect([response.status, String(response.body.message)]).toEqual([400, expect.stringContaining(cause)]);
  });

  it.each<[string, string, unknown, string]>([
    ['POST', '/products', { priceCents: 1 }, 'name is missing'],
    ['POST', '/products', { name: 'a' }, 'priceCents is missing'],
    ['POST', '/products', { name: 7, priceCents: 1 }, 'name must be a string'],
    ['POST', '/products', { name: '   ', priceCents: 1 }, 'name must not be blank'],
    ['PATCH', '/products/1', { name: '\t\u00a0\u200b' }, 'name must not be blank'],
    ['PATCH', '/products/1', { name: null }, 'name must not be null'],
    ['PUT', '/products/1/stock', {}, 'available is missing'],
    ['GET', '/products/summaries', undefined, 'ids is missing'],
  ])('gives %s %s %j its one cause', async (method, path, body, cause) => {
    expect((await demo.send(method, path, body)).body).toMatchObject({ statusCode: 400, message: [cause] });
  });

  it.each([
    ['PATCH', '/products/2', 'text/plain', '{"name":"Plain"}'],
    ['PATCH', '/products/2', 'application/x-www-form-urlencoded', 'name=Form'],
    ['PATCH', '/products/2', 'application/merge-patch+json', '{"name":"Merged"}'],
    ['POST', '/products', 'text/plain', '{"name":"Plain","priceCents":1}'],
    ['PUT', '/products/2/stock', 'text/plain', '{"available":1}'],
  ])('refuses %s %s in %s with a 415', async (method, path, type, body) => {
    const response = await fetch(demo.url + path, { method, body, headers: { 'content-type': type } });
    expect(await response.json()).toMatchObject({ statusCode: 415, message: expect.stringContaining('JSON') });
  });

  it('documents the errors of each route, and gives each id an example that exists', async () => {
    const { paths } = (await demo.get('/docs-json')).body;
    const statuses = (path: string, method: string) => Object.keys(paths[path][method].responses).join(' ');
    expect(statuses('/products', 'get')).toBe('200 400 403 503');
    expect(statuses('/products', 'post')).toBe('201 400 403 413 415 503');
    expect(statuses('/products/{id}', 'get')).toBe('200 400 403 404 503');
    expect(statuses('/products/{id}', 'patch')).toBe('200 400 403 404 413 415 503');
    expect(statuses('/products/{id}', 'delete')).toBe('204 400 403 404 503');
    expect(statuses('/products/{id}/orders', 'post')).toBe('201 400 403 404 409 413 415 503');

    const routes = Object.keys(paths).flatMap((path) => (path.includes('{id}') ? Object.values<any>(paths[path]) : []));
    expect(routes).toHaveLength(6);
    for (const { parameters } of routes) {
      expect(parameters).toHaveLength(1);
      expect((await demo.get(`/products/${parameters[0].schema.example}`)).status).toBe(200);
    }
  });

  it('serves its OpenAPI page, health and metrics', async () => {
    expect((await demo.get('/docs')).body).toContain('swagger-ui');
    const { paths } = (await demo.get('/docs-json')).body;
    expect(paths['/products/{id}'].get.parameters).toMatchObject([{ name: 'id', in: 'path' }]);
    await until(async () => (await demo.get('/health')).body.status === 'ok');
    expect((await demo.get('/health')).body.info).toMatchObject({
      cache: { status: 'up', postgres: { state: 'up' } },
      database: { status: 'up' },
    });
    expect((await demo.get('/metrics')).body).toMatch(/^cache_guard_/m);
  });
});

describe('requests that another site could cause', () => {
  async function statusOf(method: string, path: string, headers: Record<string, string>) {
    const [response] = await once(request(demo.url + path, { method, headers }).end(), 'response');
    return response.resume().statusCode;
  }

  it.each([
    ['another origin', { origin: 'http://other.test' }],
    ['another port of this host', { origin: 'http://127.0.0.1:1' }],
    ['a sandboxed frame', { origin: 'null' }],
    ['a browser that says cross-site', { 'sec-fetch-site': 'cross-site' }],
    ['a name pointed at this machine', { host: 'other.test', origin: 'http://other.test' }],
    ['a name that starts like ours', { host: 'localhost.other.test' }],
  ])('change nothing when they come from %s', async (_, headers) => {
    for (const path of ['/dashboard/drills/stampede', '/dashboard/lab', '/products']) {
      expect(await statusOf('POST', path, headers)).toBe(403);
    }
  });

  it('cannot read through a name pointed at this machine', async () => {
    expect(await statusOf('GET', '/dashboard/state', { host: 'other.test' })).toBe(403);
  });

  it("are told from the page's own", async () => {
    const own = { origin: demo.url, 'sec-fetch-site': 'same-origin' };
    expect(await statusOf('POST', '/dashboard/drills/unknown', own)).toBe(404);
  });

  it("get no file but the dashboard's", async () => {
    expect((await demo.get('/assets/..%2F..%2F..%2Fpackage.json')).status).toBe(404);
  });
});

describe('the embedded database', () => {
  it('gives each of forty connections its own rows, among transactions and errors', async () => {
    const pool = new pg.Pool({ connectionString: demo.databaseUrl, max: 40 });
    const ask = async (n: number) => {
      if (n % 10 === 1) return pool.query('SELECT 1 / $1::int', [0]).catch(({ code }) => code === '22012' && n);
      if (n % 10 !== 0) return (await pool.query('SELECT $1::int AS n', [n])).rows[0].n;
      const client = await pool.connect();
      await client.query('BEGIN');
      const { rows } = await client.query('SELECT $1::int + $2::int AS n', [n, 0]);
      await client.query('COMMIT').finally(() => client.release());
      return rows[0].n;
    };
    expect(await times(400, ask).finally(() => pool.end())).toEqual([...Array(400).keys()]);
  });

  it('rolls back for a client that leaves in mid-transaction', async () => {
    const client = new pg.Client(demo.databaseUrl);
    await client.connect();
    await client.query('BEGIN; DELETE FROM products WHERE id = 5000');
    await client.end();
    expect((await demo.get('/products/5000')).status).toBe(200);
  });
});

describe('two instances given DATABASE_URL and REDIS_URL', () => {
  const pair: Demo[] = [];
  afterAll(() => Promise.all(pair.map((each) => each.stop())));

  it("share loads, see each other's changes, and say where they run without printing the URLs", async () => {
    const env = { DATABASE_URL: demo.databaseUrl, REDIS_URL: demo.redisUrl };
    await times(2, async () => pair.push(await startDemo(env)));
    const [a, b] = pair as [Demo, Demo];
    expect(a.output).toMatch(/at DATABASE_URL\n.*at REDIS_URL/);
    expect([a.databaseUrl, a.redisUrl]).toEqual([undefined, undefined]);

    // A load answers before its entry is stored, so the other instance can ask too soon. Each try has a new product.
    let id = 6000;
    await until(async () => (await a.get(`/products/${++id}`)) && (await b.get(`/products/${id}`)).cache === 'HIT');

    await b.get('/products/600');
    await a.send('PATCH', '/products/600', { name: 'Renamed' });
    await until(async () => (await b.get('/products/600')).body.name === 'Renamed');

    const { available } = (await b.get('/products/600/stock')).body;
    await a.send('POST', '/products/600/orders', { quantity: 2 });
    expect((await b.get('/products/600/stock')).body).toEqual({ available: available - 2 });
  }, 120_000);
});

// Run by `npm run test:browser`, since it needs Chromium: the one on PATH, or the one that CHROMIUM names.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { after, before, describe, it } from 'node:test';
import type { Browser, Page } from 'playwright-core';
import { until } from '../support/until.js';
import { launchChromium, PHONE } from './browser.js';
import { startDemo, type Demo } from './demo-process.js';

describe('the dashboard', () => {
  let demo: Demo;
  let browser: Browser;
  let page: Page;
  const requested: string[] = [];
  const complaints: string[] = [];

  before(async () => {
    browser = await launchChromium();
    demo = await startDemo();
    page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
    page.setDefaultTimeout(90_000);
    page.on('request', (request) => requested.push(request.url()));
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
    await page.goto(demo.url);
  });

  after(async () => {
    await browser?.close();
    await demo?.stop();
  });

  const press = async (title: string) => {
    await page.getByRole('button', { name: title }).click();
    await page.getByText('Running…').waitFor();
  };
  const figuresWhenDone = async (figure: string) => {
    await page.getByText('Done.').waitFor();
    const values = await page.locator(`.figures dt:text-is("${figure}") + dd`).allTextContents();
    return values.map((value) => parseInt(value.replaceAll(',', '')));
  };

  /** How many pixels of a colour a chart has, in the given share of its height from the top. */
  const pixels = async (chart: string, matches: (red: number, green: number, blue: number) => boolean, share = 1) => {
    const colours = await page.locator(`#${chart}-chart canvas`).evaluate((canvas: any, share) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height * share);
      const painted: [number, number, number][] = [];
      for (let at = 0; at < data.length; at += 4)
        if (data[at + 3]) painted.push([data[at], data[at + 1], data[at + 2]]);
      return painted;
    }, share);
    return colours.filter((colour) => matches(...colour)).length;
  };

  /** The charts' frames that were taken while `work` ran. */
  const framesDuring = async (work: () => Promise<unknown>) => {
    const read = async () => (await demo.get('/dashboard/state')).body.frames as any[];
    const from = (await read()).at(-1).at;
    await work();
    return (await read()).filter(({ at }) => at > from);
  };

  const withPhone = async (path: string, look: (phone: Page) => Promise<void>) => {
    const phone = await browser.newPage(PHONE);
    phone.setDefaultTimeout(90_000);
    try {
      await phone.goto(demo.url + path);
      await look(phone);
      assert.deepEqual(await phone.evaluate('[innerWidth, document.documentElement.scrollWidth]'), [390, 390]);
    } finally {
      await phone.close();
    }
  };

  it('draws the latency of a single read', async () => {
    const green = (red: number, green: number) => red < 90 && green > 190;
    await until(async () => (await demo.get('/dashboard/state')).body.frames.length > 2);
    assert.equal(await pixels('latency', green), 0);
    await demo.get('/products/1');
    await until(async () => (await pixels('latency', green)) > 8);
  });

  it('takes no drill from a page on another site', async () => {
    const form = `<form method="post" action="${demo.url}/dashboard/drills/stampede"><button>Go</button></form>`;
    const site = createServer((_, response) => response.setHeader('content-type', 'text/html').end(form));
    await once(site.listen(0, '127.0.0.1'), 'listening');
    const other = await browser.newPage();
    try {
      await other.goto(`http://127.0.0.1:${(site.address() as AddressInfo).port}`);
      const [response] = await Promise.all([other.waitForResponse(/stampede/), other.getByRole('button').click()]);
      assert.equal(response.status(), 403);
    } finally {
      await other.close();
      site.close();
    }
    await page.getByText('Press a drill.').waitFor();
  });

  it('shows a hot key as text, whatever it holds', async () => {
    const name = '<img src=x onerror=alert(1)><b>';
    await demo.send('POST', '/products', { name, priceCents: 1 });
    for (let n = 0; n < 20; n++) await demo.get(`/products?search=${encodeURIComponent(name)}`);
    await page.locator('#api').getByRole('heading', { name: 'Hot keys' }).waitFor();
    await page.locator('#api code', { hasText: name }).waitFor();
    assert.equal(await page.locator('.hot-keys img, .hot-keys b').count(), 0);
  });

  it('draws the spike of a stampede beside a flat line, one drill at a time', async () => {
    await press('Stampede');
    assert.equal((await demo.send('POST', '/dashboard/drills/scan')).status, 409);
    assert.deepEqual(await figuresWhenDone('Database queries'), [3000, 1]);
    const orange = (red: number, _: number, blue: number) => red > 240 && blue < 90;
    assert.ok((await pixels('unguarded', orange, 0.7)) > 20);
    assert.equal(await pixels('guarded', orange, 0.7), 0);
    await page.locator('#lab code', { hasText: 'product:1' }).waitFor();
  });

  it("shows the drill's Redis go away and come back, and leaves the API's alone", async () => {
    await press('Redis down');
    await page.locator('#lab').getByText('Redis away').waitFor();
    await until(async () => (await demo.get('/health')).body.status === 'ok', 2000);
    const [unguarded = 0, guarded = Infinity] = await figuresWhenDone('Failed orders');
    // Not 0, since a machine that stalls can make any order late.
    assert.ok(guarded < unguarded / 2, `${unguarded} and ${guarded}`);
    assert.equal((await figuresWhenDone('Most loads at once on an instance'))[1], 8);
    assert.deepEqual(await figuresWhenDone('Orders sent'), [40, 40]);
    assert.deepEqual(await figuresWhenDone('Reads sent'), [1600, 1600]);
    assert.match(await page.locator('#caption').innerText(), /Failed orders:\s+\d+ unguarded\s+\d+ guarded/);
    await page.locator('#lab').getByText('Redis up').waitFor();
  });

  it("shows the breaker open and close, and leaves the API's database alone", async () => {
    await press('Database down');
    await page.locator('#lab').getByText('Breaker open').waitFor();
    assert.equal((await demo.get('/products/7777')).status, 200);
    const [unguarded = 0, guarded] = await figuresWhenDone('Failed requests');
    assert.ok(unguarded > 100);
    assert.equal(guarded, 0);
    await page.locator('#lab').getByText('Breaker closed').waitFor();
  });

  it('keeps a scan from the database', async () => {
    await press('Scan of missing ids');
    assert.deepEqual(await figuresWhenDone('Queries for missing ids'), [2500, 0]);
  });

  it('spreads a mass expiry, and does not chart the filling of the cache', async () => {
    const frames = await framesDuring(async () => {
      await press('Mass expiry');
      await until(async () => (await demo.get('/dashboard/state')).body.frames.at(-1).guarded.requests > 0, 60_000);
    });
    const filling = frames.slice(0, frames.findIndex(({ guarded }) => guarded.requests > 0) + 1);
    // Only a request should miss.
    assert.deepEqual(
      filling.filter(({ guarded }) => guarded.misses > guarded.requests),
      [],
    );

    const [unguarded = 0, guarded = Infinity] = await figuresWhenDone('Most entries expiring in one second');
    assert.ok(unguarded > 133 && guarded <= 133, `${unguarded} and ${guarded}`);
    await page.getByText('Every target met').waitFor();
  });

  it('still says what the product, a drill and the two sides are, and describes each drill', async () => {
    await withPhone('/', async (phone) => {
      await phone.getByText('Done.').waitFor();
      assert.match(await phone.locator('#introduction').innerText(), /cache for NestJS.*drill.* guarded.*unguarded/s);
      const buttons = await phone.getByRole('button').allInnerTexts();
      assert.equal(buttons.length, 5);
      for (const text of buttons) assert.match(text, /^.+\n.{30,}\.$/);
    });
  });

  it('takes a double click for one press, and shows a phone the outcome without scrolling', async () => {
    await withPhone('/', async (phone) => {
      const answers: number[] = [];
      phone.on('response', (response) => response.url().includes('/drills/') && answers.push(response.status()));
      await phone.getByRole('button', { name: 'Stampede' }).dblclick();
      await phone.getByText('Running…').waitFor();
      await phone.getByText('Done.').waitFor();
      assert.deepEqual(answers, [202]);

      const outcome = phone.locator('#caption .outcome');
      assert.match(await outcome.innerText(), /Database queries:\s+3,000 unguarded\s+1 guarded/);
      const { y, height } = (await outcome.boundingBox())!;
      assert.ok(y >= 0 && y + height <= PHONE.viewport.height, `The outcome is at ${y}.`);
    });
  });

  it('fits the OpenAPI page on a phone, and tries a route with its example id', async () => {
    await withPhone('/docs', async (phone) => {
      await phone.getByText('One product', { exact: true }).click();
      await phone.getByRole('button', { name: 'Try it out' }).click();
      await phone.getByRole('button', { name: 'Execute' }).click();
      await phone.locator('.live-responses-table', { hasText: /"id": 4242/ }).waitFor();
    });
  });

  it('serves ten tabs of one browser at once', async () => {
    const context = await browser.newContext();
    try {
      for (let tabs = 0; tabs < 10; tabs++) {
        const tab = await context.newPage();
        await tab.goto(demo.url);
        await tab.locator('#connection', { hasText: 'live' }).waitFor();
      }
    } finally {
      await context.close();
    }
  });

  it('loads nothing from outside, and logs no error', () => {
    assert.ok(requested.length > 5);
    assert.deepEqual(
      requested.filter((url) => !url.startsWith(demo.url)),
      [],
    );
    assert.deepEqual(complaints, []);
  });

  it('says that a restart interrupted a drill, and runs the next', async () => {
    await press('Database down');
    assert.equal((await demo.send('POST', '/dashboard/drills/database-down')).status, 202);
    await demo.stop();
    await page.getByText('Interrupted.').waitFor();
    assert.equal(await page.getByText('Redis up').count(), 0);
    await page.getByRole('button', { name: 'Stampede' }).click();
    await page.getByText('Did not start. The demo does not answer.').waitFor();

    demo = await startDemo({ PORT: new URL(demo.url).port });
    await page.locator('#connection', { hasText: 'live' }).waitFor();
    await press('Stampede');
    assert.deepEqual(await figuresWhenDone('Database queries'), [3000, 1]);
  });
});

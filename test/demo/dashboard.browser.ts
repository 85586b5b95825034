// Run by `npm run test:browser`, since it needs Chromium: the one on PATH, or the one that CHROMIUM names.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { after, before, describe, it } from 'node:test';
import type { Browser, Page, Route } from 'playwright-core';
import { compare } from '../../apps/lab/src/drills/drill.js';
import { explainMisses } from '../../apps/lab/src/drills/misses.js';
import { redisDown } from '../../apps/lab/src/drills/redis-down.js';
import { until } from '../support/until.js';
import { DESKTOP, launchChromium, PHONE } from './browser.js';
import { startDemo, type Demo } from './demo-process.js';

type Colour = (red: number, green: number, blue: number) => boolean;
const GREEN: Colour = (red, green) => red < 90 && green > 190;
const ORANGE: Colour = (red, _, blue) => red > 240 && blue < 90;
const VIOLET: Colour = (red, green, blue) => red > 170 && red < 195 && green < 160 && blue > 235;

describe('the dashboard', () => {
  let demo: Demo;
  let browser: Browser;
  let page: Page;
  // Stays open beside `page`, and follows the same drills.
  let phone: Page;
  const requested: string[] = [];
  const complaints: string[] = [];

  before(async () => {
    browser = await launchChromium();
    demo = await startDemo();
    page = await browser.newPage(DESKTOP);
    page.setDefaultTimeout(90_000);
    page.on('request', (request) => requested.push(request.url()));
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
    await page.goto(demo.url);
    phone = await browser.newPage(PHONE);
    phone.setDefaultTimeout(90_000);
    await phone.goto(demo.url);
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
  const pixels = async (chart: string, matches: Colour, share = 1, on = page) => {
    const colours = await on.locator(`#${chart}-chart canvas`).evaluate((canvas: any, share) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height * share);
      const painted: [number, number, number][] = [];
      for (let at = 0; at < data.length; at += 4)
        if (data[at + 3]) painted.push([data[at], data[at + 1], data[at + 2]]);
      return painted;
    }, share);
    return colours.filter((colour) => matches(...colour)).length;
  };

  const state = async () => (await demo.get('/dashboard/state')).body;

  /** Looks at a new page at each width, and then checks that nothing sticks out at the side. */
  const atBothWidths = async (look: (visitor: Page) => Promise<void>, contexts = [DESKTOP, PHONE]) => {
    for (const context of contexts) {
      const visitor = await browser.newPage(context);
      visitor.setDefaultTimeout(90_000);
      try {
        await look(visitor);
        const { width } = context.viewport;
        assert.deepEqual(await visitor.evaluate('[innerWidth, document.documentElement.scrollWidth]'), [width, width]);
      } finally {
        await visitor.close();
      }
    }
  };
  const withPhone = (path: string, look: (phone: Page) => Promise<void>) =>
    atBothWidths(
      async (visitor) => {
        await visitor.goto(demo.url + path);
        await look(visitor);
      },
      [PHONE],
    );
  const untilLive = (on: Page) => on.locator('#connection', { hasText: 'live' }).waitFor();

  /** The text of each visible match that is too small for a finger. */
  const tooSmall = (on: Page, selector: string) =>
    on
      .locator(`${selector} >> visible=true`)
      .evaluateAll((all: any[]) =>
        all.filter((each) => each.offsetWidth < 44 || each.offsetHeight < 44).map((each) => each.outerHTML),
      );

  it("draws the latency of a single read, apart from the drills' charts", async () => {
    await until(async () => (await state()).api.frames.length > 2);
    assert.equal(await pixels('api-latency', GREEN), 0);
    await demo.get('/products/1');
    await until(async () => (await pixels('api-latency', GREEN)) > 8);
    assert.equal(await pixels('latency', GREEN), 0);
  });

  it('comes alive whichever request fails while it loads', () =>
    atBothWidths(async (visitor) => {
      const drop = (route: Route) => route.abort();
      const garble = (route: Route) => route.fulfill({ status: 502, body: 'Bad gateway' });
      // One failure to a load, or the reload for one would cure the others.
      const loads = [
        { 'dashboard/drills': drop, 'dashboard/state': garble, 'dashboard/lab': drop },
        { 'assets/dashboard.js': garble },
        { 'assets/uplot.js': drop },
        { 'assets/uplot.css': drop },
      ];
      for (const failures of loads) {
        let left = Object.keys(failures).length;
        for (const [path, fail] of Object.entries(failures))
          await visitor.route(`${demo.url}/${path}`, (route) => (left--, fail(route)), { times: 1 });
        await visitor.goto(demo.url, { waitUntil: 'commit' });
        // The legend is inline only with uPlot's styles.
        const alive = `document.querySelector('#connection').textContent === 'live' &&
          getComputedStyle(document.querySelector('.u-marker')).display === 'inline-block'`;
        await until(() => visitor.evaluate(alive), 60_000);
        await until(() => left === 0);
        assert.equal(await visitor.getByRole('button').count(), 6);
      }
    }));

  it('does not load again and again for a picture that never arrives', () =>
    atBothWidths(
      async (visitor) => {
        const paths: string[] = [];
        const count = (path: string) => paths.filter((each) => each === path).length;
        visitor.on('request', (request) => paths.push(new URL(request.url()).pathname));
        await visitor.route('**/icon.svg', (route) => route.abort());
        await visitor.goto(demo.url);
        // Five polls outlast the pause before a reload.
        await until(() => count('/dashboard/state') >= 5, 60_000);
        assert.equal(count('/'), 1);
      },
      [DESKTOP],
    ));

  it('leads to the OpenAPI page and back by keyboard, even if a script of that page fails once', () =>
    atBothWidths(async (visitor) => {
      const followFirstLink = async () => {
        await visitor.keyboard.press('Tab');
        await visitor.keyboard.press('Enter');
      };
      await visitor.route('**/swagger-ui-bundle.js', (route) => route.abort(), { times: 1 });
      await visitor.goto(demo.url);
      await followFirstLink();
      await visitor.getByText('One product', { exact: true }).waitFor();
      assert.deepEqual(await tooSmall(visitor, 'nav a'), []);
      await followFirstLink();
      await untilLive(visitor);
    }));

  it('has links and buttons that a finger can hit, and opens raw data in a tab of its own', async () => {
    for (const on of [page, phone]) {
      await untilLive(on);
      assert.deepEqual(await tooSmall(on, 'a, button'), []);
      assert.deepEqual(await on.locator('a:not([target=_blank])').allInnerTexts(), ['Try the API']);
    }
  });

  it('shows long hot keys whole', async () => {
    const names = [1, 2].map((n) => `${'w'.repeat(90)}${n}`);
    for (const name of names) {
      await demo.send('POST', '/products', { name, priceCents: 1 });
      for (let n = 0; n < 5; n++) await demo.get(`/products?search=${name}`);
    }
    for (const on of [page, phone]) {
      for (const name of names) {
        const key = on.locator('#api code', { hasText: name });
        const fits = (code: any) => code.scrollWidth <= code.clientWidth && code.scrollHeight <= code.clientHeight;
        assert.ok(await key.evaluate(fits));
      }
      assert.equal(await on.evaluate('document.documentElement.scrollWidth'), on.viewportSize()?.width);
    }
  });

  it('says why a target was missed, and what to do', () =>
    atBothWidths(async (visitor) => {
      let drill: object;
      const miss = (figure: string, value: number, busyShare: number) => {
        const rows = compare({ [figure]: 30 }, { [figure]: value }, redisDown.targets('quick'));
        drill = { name: redisDown.name, phase: 'done', rows, miss: explainMisses(rows, busyShare) };
      };
      await visitor.route('**/dashboard/state', (route) => route.fulfill({ json: { api: { frames: [] }, drill } }));

      miss('Failed orders', 3, 0.99);
      await visitor.goto(demo.url);
      await visitor.locator('.pill.warning', { hasText: 'Missed a target on a busy machine' }).waitFor();
      assert.match(
        await visitor.locator('.miss').innerText(),
        /^Failed orders: 3, but the target is 0\. .*outlasts the 3 s.* 99% busy.*try again\.$/,
      );

      miss('Most loads at once on an instance', 9, 0.99);
      await visitor.locator('.pill.bad', { hasText: 'Missed a target' }).waitFor();
      assert.match(await visitor.locator('.miss').innerText(), /does not explain that.*Try again, and report it/);
    }));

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

  it('counts the stale answers of a ttl and of tracking, and keeps the curves with the figures', async () => {
    await page.getByRole('button', { name: 'Edits in SQL' }).press('Enter');
    const [unguarded = 0, guarded = Infinity] = await figuresWhenDone('Stale answers');
    assert.ok(guarded < unguarded / 2, `${unguarded} and ${guarded}`);
    assert.deepEqual(await figuresWhenDone('Answers checked'), [4800, 4800]);
    assert.deepEqual(await figuresWhenDone('Edits'), [24, 24]);

    await phone.getByText('Done.').waitFor();
    const pictures = () =>
      Promise.all([page, phone].map((on) => on.locator('#unguarded-chart canvas').evaluate((c: any) => c.toDataURL())));
    const drawn = await pictures();
    // The visitor's own chart moves on meanwhile.
    const own = () => phone.locator('#api-latency-chart canvas').evaluate((c: any) => c.toDataURL());
    for (let moves = 0; moves < 3; moves++) {
      const before = await own();
      await demo.get('/products/1');
      await until(async () => (await own()) !== before);
    }
    assert.ok((await pictures()).every((picture, index) => picture === drawn[index]));

    for (const on of [page, phone]) {
      assert.ok((await pixels('unguarded', VIOLET, 1, on)) > 20);
      assert.match(
        await on.locator('#caption').innerText(),
        /Stale answers:.*Longest stale, ms:.*Queries for products:.*older than a commit.*short delay/s,
      );
    }
  });

  it('reaches every link, button and chart by keyboard, and reads a chart with the arrow keys', () =>
    atBothWidths(async (visitor) => {
      await visitor.goto(demo.url);
      await visitor.getByText('Done.').waitFor();
      for (const stop of await visitor.locator('a, button, .chart').all()) {
        await visitor.keyboard.press('Tab');
        assert.ok(await stop.evaluate((each: any) => each.matches(':focus-visible')));
      }
      const requests = visitor.locator('#guarded-chart .u-series', { hasText: 'Requests' }).locator('.u-value');
      assert.match(await requests.innerText(), /^peak \d/);
      await visitor.locator('#guarded-chart').press('ArrowRight');
      await until(async () => /^\d/.test(await requests.innerText()));
    }));

  it('draws the spike of a stampede beside a flat line, with nothing of the drill before', async () => {
    await press('Stampede');
    assert.equal((await demo.send('POST', '/dashboard/drills/scan')).status, 409);
    assert.deepEqual(await figuresWhenDone('Database queries'), [3000, 1]);
    assert.ok((await pixels('unguarded', ORANGE, 0.7)) > 20);
    assert.equal(await pixels('guarded', ORANGE, 0.7), 0);
    await phone.getByText('Stampede: Done.').waitFor();
    for (const on of [page, phone]) {
      assert.equal(await on.locator('#unguarded-chart .u-value').last().innerText(), '–');
      assert.deepEqual(await on.locator('#lab code').allInnerTexts(), ['product:1']);
    }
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
    const verdict = guarded === 0 ? /Every target met/ : /On a busy machine, an order outlasts.*try again/is;
    assert.match(await page.locator('#caption').innerText(), verdict);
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
    await press('Mass expiry');
    const [unguarded = 0, guarded = Infinity] = await figuresWhenDone('Most entries expiring in one second');
    assert.ok(unguarded > 133 && guarded <= 133, `${unguarded} and ${guarded}`);
    await page.getByText('Every target met').waitFor();

    const frames: any[] = (await state()).drill.recording.frames;
    const filling = frames.slice(0, frames.findIndex(({ guarded }) => guarded.requests > 0) + 1);
    // Only a request should miss.
    assert.deepEqual(
      filling.filter(({ guarded }) => guarded.misses > guarded.requests),
      [],
    );
  });

  it('still says what the product, a drill and the two sides are, and describes each drill', async () => {
    await withPhone('/', async (phone) => {
      await phone.getByText('Done.').waitFor();
      assert.match(await phone.locator('#introduction').innerText(), /cache for NestJS.*drill.* guarded.*unguarded/s);
      const buttons = await phone.getByRole('button').allInnerTexts();
      assert.equal(buttons.length, 6);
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
      assert.deepEqual(await tooSmall(phone, 'button, input, select'), []);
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

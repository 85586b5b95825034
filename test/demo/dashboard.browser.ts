// Run by `npm run test:browser`, since it needs Chromium: the one on PATH, or the one that CHROMIUM names.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { delimiter, join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { chromium, type Browser, type Page } from 'playwright-core';
import { until } from '../support/until.js';
import { startDemo, type Demo } from './demo-process.js';

function findChromium(): string {
  const candidates = (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)));
  const found = process.env.CHROMIUM || candidates.find((path) => existsSync(path));
  assert.ok(found, 'Chromium was not found. Install it, or set CHROMIUM to its path.');
  return found;
}

describe('the dashboard', () => {
  let demo: Demo;
  let browser: Browser;
  let page: Page;
  const requested: string[] = [];
  const complaints: string[] = [];

  before(async () => {
    browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] });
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

  /** How much of a chart is painted in the orange of database queries. */
  const orangePixels = (side: string) =>
    page.locator(`#${side}-chart canvas`).evaluate((canvas: any) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height * 0.8);
      let count = 0;
      for (let at = 0; at < data.length; at += 4) if (data[at] > 240 && data[at + 2] < 90) count++;
      return count;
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
    await page.locator('#api code', { hasText: name }).waitFor();
    assert.equal(await page.locator('.hot-keys img, .hot-keys b').count(), 0);
  });

  it('draws the spike of a stampede beside a flat line, one drill at a time', async () => {
    await press('Stampede');
    assert.equal((await demo.send('POST', '/dashboard/drills/scan')).status, 409);
    assert.deepEqual(await figuresWhenDone('Database queries'), [3000, 1]);
    assert.ok((await orangePixels('unguarded')) > 20);
    assert.equal(await orangePixels('guarded'), 0);
    await page.locator('#lab code', { hasText: 'product:1' }).waitFor();
  });

  it("shows the drill's Redis go away and come back, and leaves the API's alone", async () => {
    await press('Redis down');
    await page.locator('#lab').getByText('Redis away').waitFor();
    await until(async () => (await demo.get('/health')).body.status === 'ok', 2000);
    assert.deepEqual(await figuresWhenDone('Failed requests'), [0, 0]);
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

  it('reloads every key of a mass expiry once', async () => {
    await press('Mass expiry');
    assert.deepEqual(await figuresWhenDone('Queries in all'), [500, 500]);
  });

  it('fits a phone', async () => {
    await page.setViewportSize({ width: 360, height: 740 });
    await until(async () => ((await page.locator('#guarded-chart canvas').boundingBox())?.width ?? 360) < 360);
    assert.equal(await page.evaluate('document.documentElement.scrollWidth'), 360);
  });

  it('loads nothing from outside, and logs no error', () => {
    assert.ok(requested.length > 5);
    assert.deepEqual(
      requested.filter((url) => !url.startsWith(demo.url)),
      [],
    );
    assert.deepEqual(complaints, []);
  });
});

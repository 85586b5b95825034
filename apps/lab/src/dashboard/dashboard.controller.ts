import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Controller, Get, Header, HttpCode, NotFoundException, Param, Post, Res } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import type { Response } from 'express';
import { DASHBOARD_DRILLS } from '../drills/catalogue.js';
import type { Drill } from '../drills/drill.js';
import { DrillRunner, type DrillState } from './drill-runner.js';
import { Feed, type Readings } from './feed.js';

const PUBLIC = new URL('apps/lab/public/', import.meta.resolve('nestjs-cache-guard/package.json'));
const OWN_FILES = ['dashboard.css', 'dashboard.js', 'caption.js', 'charts.js', 'panels.js', 'icon.svg'];
const ASSETS = new Map<string, URL | string>([
  ...OWN_FILES.map((name) => [name, new URL(name, PUBLIC)] as const),
  ['uplot.js', import.meta.resolve('uplot/dist/uPlot.esm.js')],
  ['uplot.css', import.meta.resolve('uplot/dist/uPlot.min.css')],
]);

const PAGE = new URL('index.html', PUBLIC);
// A browser reads a Windows checkout's line ends as \n before it hashes.
const INLINE_SCRIPT = /<script>(.*?)<\/script>/s.exec(readFileSync(PAGE, 'utf8'))?.[1]?.replaceAll('\r', '') ?? '';
const SCRIPTS = `'self' 'sha256-${createHash('sha256').update(INLINE_SCRIPT).digest('base64')}'`;

// Nothing from outside, and no other site may frame the page to steer a click onto a button.
const HEADERS = { 'Content-Security-Policy': `default-src 'self'; script-src ${SCRIPTS}; frame-ancestors 'none'` };

function send(response: Response, file: URL | string): void {
  // The checkout may lie under a folder whose name starts with a dot.
  response.sendFile(fileURLToPath(file), { headers: HEADERS, dotfiles: 'allow' });
}

/** The page, its files, its figures and its buttons. */
@Controller()
@ApiExcludeController()
export class DashboardController {
  constructor(
    private readonly feed: Feed,
    private readonly runner: DrillRunner,
  ) {}

  @Get()
  page(@Res() response: Response): void {
    send(response, PAGE);
  }

  @Get('assets/:name')
  asset(@Param('name') name: string, @Res() response: Response): void {
    const file = ASSETS.get(name);
    if (!file) throw new NotFoundException();
    send(response, file);
  }

  /** The page polls this. A stream for each tab would use up the six connections that a browser allows a site. */
  @Get('dashboard/state')
  @Header('Cache-Control', 'no-store')
  state(): { api: Readings; drill?: DrillState } {
    return { api: this.feed.readings, drill: this.runner.state };
  }

  @Get('dashboard/drills')
  drills(): (Pick<Drill, 'name' | 'title' | 'summary' | 'headline'> & { description: string })[] {
    return DASHBOARD_DRILLS.map(({ name, title, summary, headline, describe }) => ({
      name,
      title,
      summary,
      headline,
      description: describe('quick'),
    }));
  }

  /** The page calls this as it opens, so that the first drill starts without delay. */
  @Post('dashboard/lab')
  @HttpCode(204)
  async prepare(): Promise<void> {
    await this.runner.prepare();
  }

  @Post('dashboard/drills/:name')
  @HttpCode(202)
  start(@Param('name') name: string): void {
    this.runner.start(name);
  }
}

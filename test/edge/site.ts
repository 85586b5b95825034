import { expect } from '@jest/globals';
import { Controller, Get, Param, type Type } from '@nestjs/common';
import { Cacheable, type CacheableOptions } from 'nestjs-cache-guard';
import { serve, type Platform, type Reply, type Setup } from '../nest/harness.js';

type Headers = Record<string, string>;

export const EDGE = { scope: 'public', edge: true } as const;

/** Middleware that gives each response an id. A response without one has not been through the app. */
export function stamp() {
  let count = 0;
  return (_request: any, response: any, next: () => void) => {
    response.setHeader('X-Request-Id', `${++count}`);
    next();
  };
}

export const isFromEdge = ({ headers }: Pick<Reply, 'headers'>) => headers['x-request-id'] === undefined;

/** `/items/:id`, whose body shows the version of `source`. */
export function items(options: CacheableOptions = {}, ...decorators: MethodDecorator[]) {
  const source = { version: 1, text: 'é', loads: 0 };
  const decorated: MethodDecorator = (...target) => decorators.forEach((decorator) => decorator(...target));

  @Controller('items')
  class Items {
    @Get(':id')
    @decorated
    @Cacheable({ ...EDGE, key: (id: string) => `item:${id}`, ...options } as any)
    async one(@Param('id') id: string) {
      source.loads++;
      return { id, version: source.version, text: source.text };
    }
  }
  return { source, controllers: [Items] as Type[] };
}

/** Starts an app whose responses show which way they came. */
export async function serveEdge(platform: Platform, setup: Setup) {
  const configure = (app: any) => (app.use(stamp()), setup.configure?.(app));
  const app = await serve(platform, { ...setup, configure });
  /** For each of some equal requests, whether the edge answered it. */
  const ways = async (count: number, path: string, headers?: Headers) => {
    const found = [];
    while (found.length < count) found.push(isFromEdge(await app.get(path, headers)));
    return found;
  };
  /** Two requests take the usual way, and the third is answered at the edge. Gives the last two responses. */
  const warm = async (path: string, headers?: Headers) => {
    const [first, usual, kept] = [
      await app.get(path, headers),
      await app.get(path, headers),
      await app.get(path, headers),
    ];
    expect([first, usual, kept].map(isFromEdge)).toEqual([false, false, true]);
    return { usual, kept };
  };
  const expectNeverKept = async (path: string, headers?: Headers) =>
    expect(await ways(5, path, headers)).not.toContain(true);
  return { ...app, ways, warm, expectNeverKept };
}

import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Cacheable, CacheEvict, CachePut } from 'nestjs-cache-guard';
import { defer, firstValueFrom, isObservable, lastValueFrom, NEVER, Observable, of, Subject, toArray } from 'rxjs';
import { finalize } from 'rxjs';
import { start } from './harness.js';

@Injectable()
class Feed {
  subscriptions = 0;
  unsubscribed = false;
  write = new Subject<string>();

  @Cacheable({ key: (count) => `feed:${count}`, tags: (last) => [`last:${last}`] })
  read(count: number): Observable<number> {
    return defer(() => (this.subscriptions++, Array.from({ length: count }, (_, index) => index + 1)));
  }

  @Cacheable({ timeout: '1s' })
  endless(): Observable<never> {
    return NEVER.pipe(finalize(() => (this.unsubscribed = true)));
  }

  @CacheEvict({ key: 'row' })
  update(): Observable<string> {
    return this.write;
  }

  @CachePut({ key: 'feed:1' })
  replace(value: number): Observable<number> {
    return of(value);
  }
}

async function feed() {
  const app = await start({ providers: [Feed] });
  await app.cache.set('row', 'old');
  return { ...app, feed: app.get(Feed) };
}

describe('a method that returns an Observable', () => {
  it.each([[[]], [[1]], [[1, 2, 3]]])('stays one, and a hit emits %j as the miss did', async (values) => {
    const { feed: source } = await feed();
    const observable = source.read(values.length);
    expect([isObservable(observable), source.subscriptions]).toEqual([true, 0]);
    for (let round = 0; round < 2; round++) expect(await lastValueFrom(observable.pipe(toArray()))).toEqual(values);
    expect(source.subscriptions).toBe(1);
  });

  it('is tagged by its last value', async () => {
    const { feed: source, cache } = await feed();
    await lastValueFrom(source.read(3));
    await cache.invalidateTags('last:3');
    await lastValueFrom(source.read(3));
    expect(source.subscriptions).toBe(2);
  });

  it('is unsubscribed at its timeout', async () => {
    const { feed: source, clock } = await feed();
    const outcome = lastValueFrom(source.endless()).catch((error) => error.code);
    await clock.advance('1s');
    expect([await outcome, source.unsubscribed]).toEqual(['TIMEOUT', true]);
  });

  it.each(['complete', 'error'] as const)('evicts on %s, and not before', async (end) => {
    const { feed: source, cache } = await feed();
    const outcome = lastValueFrom(source.update()).catch((error) => error);
    source.write.next('written');
    expect(await cache.get('row')).toBe('old');
    source.write[end]('failed');
    expect([await outcome, await cache.get('row')]).toEqual([end === 'error' ? 'failed' : 'written', undefined]);
  });

  it('evicts when its subscriber takes only the first value', async () => {
    const { feed: source, cache } = await feed();
    const first = firstValueFrom(source.update());
    source.write.next('written');
    expect([await first, await cache.get('row')]).toEqual(['written', undefined]);
  });

  it('is stored by @CachePut', async () => {
    const { feed: source, cache } = await feed();
    expect(await lastValueFrom(source.replace(7))).toBe(7);
    expect([await lastValueFrom(source.read(1)), await cache.get('feed:1')]).toEqual([7, 7]);
  });
});

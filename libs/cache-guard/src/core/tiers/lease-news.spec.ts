import { describe, expect, it } from '@jest/globals';
import { LeaseNews } from './lease-news.js';

describe('lease news', () => {
  it('reaches the waiters of its key until they leave, and is counted whether heard or not', () => {
    const news = new LeaseNews();
    const heard: string[] = [];
    const [a, b] = ['a', 'b'].map((key) => ({
      hear: (...what: unknown[]) => void heard.push([key, ...what].join(' ')),
    }));
    news.subscribe('a', a!);
    news.subscribe('b', b!);
    news.tell('a', 'ended', 'variant');
    news.unsubscribe('a', a!);
    news.tell('a', 'freed');
    news.tellAll();
    expect([heard, news.count]).toEqual([['a ended variant', 'b unknown'], 3]);
  });
});

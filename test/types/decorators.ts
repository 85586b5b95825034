// Compiled, never run. A line under @ts-expect-error must be refused, and every other line accepted.
import { applyDecorators, Controller, Get, Param } from '@nestjs/common';
import {
  BloomSource,
  Cacheable,
  CacheableMany,
  CacheEvict,
  CacheGuardModule,
  CachePut,
  NoCache,
} from 'nestjs-cache-guard';
import type { CacheGuardService, CachePolicy } from 'nestjs-cache-guard';
import { of, type Observable } from 'rxjs';

interface Product {
  id: number;
  name: string;
}

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value's type is exactly `Expected`, which `any` is not. */
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...proof: Same<Actual, Expected> extends true ? [] : [never]
) => string;
declare const product: Product;

const shared = { ttl: '1m', jitter: 0.2 } satisfies CachePolicy;
const annotated: CachePolicy = { ttl: '1m' };
export const Composed = () =>
  applyDecorators(Cacheable({ key: (id) => `p:${id}` }), CacheEvict({ all: true }), NoCache());

export class Accepted {
  top = [1, 2];

  @Cacheable({
    key: (id, view) => is<number>()(id) + is<string | undefined>()(view),
    when: (id) => !is<number>()(id),
    tags: (result, id) => [is<Product | undefined>()(result), is<number>()(id)],
    ttl: (result) => is<Product>()(result),
    unless: (result) => !is<Product>()(result),
    fallback: (error, id) => ({ id, name: String(error) }),
    bloom: { name: 'products', id: (id) => is<number>()(id) },
    warm: (self) => self.top.map((id) => [id]),
  })
  async inferred(_id: number, _view?: string) {
    return product;
  }

  @Cacheable({ tags: (result) => [is<Product | undefined>()(result)] })
  observed(): Observable<Product> {
    return of(product);
  }

  @Get(':id')
  @Cacheable({ scope: 'public', tags: (_, id) => [is<number>()(id)] })
  synchronousRoute(@Param('id') _id: number) {
    return product;
  }

  @Cacheable({ scope: (request) => request.user?.id, key: (id) => is<number>()(id) })
  untypedScope(_id: number) {
    return product;
  }

  @Cacheable({ scope: (request: { user?: { id: string } }) => request.user?.id })
  async typedScope() {}

  @Cacheable({ ...shared, key: (id: number) => `${id}`, warm: async (self: Accepted) => [[self.top.length]] })
  async spread(_id: number) {}

  @Cacheable(annotated)
  async sharedPolicy(_id: number) {
    return product;
  }

  @Cacheable({ fallback: () => null })
  async nullable(): Promise<Product | null> {
    return product;
  }

  @Cacheable()
  async generic<T>(value: T): Promise<T> {
    return value;
  }

  overloaded(id: number): Promise<Product>;
  overloaded(name: string): Promise<Product>;
  @Cacheable()
  async overloaded(_idOrName: number | string) {
    return product;
  }

  @Cacheable()
  protected async hidden() {}

  @Composed()
  async composed(_id: number) {}

  @CacheableMany({
    key: (id, language) => is<number>()(id) + is<string>()(language),
    tags: (value, id) => [is<Product | undefined>()(value), is<number>()(id)],
    when: (ids) => !is<number[]>()(ids),
    unless: (value) => !is<Product | undefined>()(value),
    fallback: () => undefined,
    bloom: { name: 'products', absent: () => undefined },
  })
  async many(_ids: number[], _language: string) {
    return new Map<number, Product>();
  }

  @CacheEvict({
    key: (id) => [is<number>()(id)],
    tags: (result, id) => [is<Product | undefined>()(result), is<number>()(id)],
    addTo: { bloom: 'products', id: (result) => is<Product>()(result) },
  })
  @CachePut({ key: (id) => is<number>()(id), ttl: (result) => is<Product>()(result) })
  async written(_id: number) {
    return product;
  }

  @BloomSource('products', { capacity: 10 })
  async *streamed() {
    yield 1;
  }

  @BloomSource('names', { capacity: 10 })
  async listed() {
    return ['a'];
  }
}

export class Refused {
  // @ts-expect-error its caller would get a truthy Promise
  @Cacheable()
  canEdit(): boolean {
    return false;
  }

  // @ts-expect-error its caller would not wait for the eviction
  @CacheEvict({ all: true })
  remove() {}

  // @ts-expect-error the id is a number
  @Cacheable({ key: (id: string) => id })
  // @ts-expect-error there is no second argument
  @Cacheable({ when: (_id: number, other: boolean) => other })
  // @ts-expect-error a key is a string
  @Cacheable({ key: (id) => id })
  // @ts-expect-error there is no result where the method threw
  @Cacheable({ tags: (result) => [result.name] })
  // @ts-expect-error a product has no price
  @Cacheable({ unless: (result) => result.price === 0 })
  // @ts-expect-error the method never gives null
  @Cacheable({ fallback: () => null })
  // @ts-expect-error these are not its arguments
  @Cacheable({ warm: () => [['one']] })
  // @ts-expect-error there is no such option
  @Cacheable({ tll: '1m' })
  // @ts-expect-error there is no such scope
  @Cacheable({ scope: 'user' })
  // @ts-expect-error it needs a key
  @CachePut({ ttl: '1m' })
  // @ts-expect-error a product has no uuid
  @CacheEvict({ addTo: { bloom: 'products', id: (result) => result.uuid } })
  // @ts-expect-error it does not map ids to a Map
  @CacheableMany()
  // @ts-expect-error it takes an argument, and yields no ids
  @BloomSource('products', { capacity: 10 })
  async find(_id: number) {
    return product;
  }
}

export async function service(cache: CacheGuardService) {
  is<Product>()(await cache.getOrLoad('k', async () => product, { unless: (result) => !is<Product>()(result) }));
  const load = async (ids: number[]) => new Map(ids.map((id) => [id, product]));
  is<(Product | undefined)[]>()(await cache.getOrLoadMany([1], load, { key: (id) => is<number>()(id) }));
  await cache.getOrLoadMany([1], load, { key: String, fallback: () => undefined });
  await cache.getOrLoadMany([1], load, { ...annotated, key: String, bloom: { name: 'ids', absent: () => undefined } });
  await cache.getOrLoad('k', () => product, annotated);
  // @ts-expect-error the fallback is not a product
  await cache.getOrLoad('k', () => product, { fallback: () => 1 });
  // @ts-expect-error a batch needs a key
  await cache.getOrLoadMany([1], load, {});
}

export function fromEnvironment(cache: CacheGuardService, { env } = process) {
  const defaults = { ttl: env.TTL, frozen: env.FROZEN, breaker: { volumeThreshold: env.VOLUME } } satisfies CachePolicy;
  CacheGuardModule.forRoot({
    enabled: env.ON,
    memory: { maxEntries: env.ENTRIES },
    maxValueBytes: env.BYTES,
    defaults,
  });
  CacheGuardModule.forRootAsync({ extraProviders: [Accepted], useFactory: () => ({ enabled: env.ON }) });
  Cacheable({ scope: 'public', edge: env.EDGE, concurrency: env.LOADS, rateLimit: { perSecond: env.RATE ?? 10 } });
  BloomSource('ids', { capacity: env.IDS ?? 1000, errorRate: env.RATE });
  // @ts-expect-error a function is never text
  CacheGuardModule.forRoot({ partition: env.TENANT });
  // @ts-expect-error a count is not a flag
  CacheGuardModule.forRoot({ memory: { maxEntries: true } });
  return cache.set('k', 1, { memory: env.L1, breaker: env.BREAKER });
}

@Cacheable()
@Controller()
export class Outer {}

@Controller()
@Cacheable({ scope: 'public', edge: true, tags: (result, id) => [`${result?.id} ${id}`], when: (id) => id !== 0 })
export class Inner {
  constructor(readonly cache: CacheGuardService) {}
}

@Cacheable(annotated)
export abstract class Base<Row> {
  abstract rows: Row[];
}

@Composed()
export class ComposedOnClass {}

// @ts-expect-error there is no such option
@Cacheable({ tll: '1m' })
// @ts-expect-error it is only for methods
@CacheEvict({ all: true })
export class RefusedOnClass {}

import type { CachePolicy } from 'nestjs-cache-guard';
import type { Instance } from './instance.js';
import { INVALIDATIONS, type Row } from './row.js';

/** A cached value whose loader reads another one. It counts its loads. */
export class Page {
  loads = 0;

  constructor(
    private readonly part: { read(instance: Instance): Promise<unknown> },
    readonly policy: CachePolicy<any> = {},
    readonly key = 'page:1',
  ) {}

  /** The loader. */
  async build(instance: Instance): Promise<string> {
    this.loads++;
    return `page of ${await this.part.read(instance)}`;
  }

  read(instance: Instance): Promise<unknown> {
    return instance.cache.getOrLoad(this.key, () => this.build(instance), this.policy);
  }

  /** Reads on each instance in turn. */
  async readOn(...instances: Instance[]): Promise<unknown[]> {
    const values = [];
    for (const instance of instances) values.push(await this.read(instance));
    return values;
  }
}

/** Each way to invalidate a row without naming the page that was built from it. The row must carry the tag `rows`. */
export const ROW_INVALIDATIONS = {
  delete: INVALIDATIONS.delete,
  set: INVALIDATIONS.set,
  expire: ({ cache }: Instance, row: Row) => cache.expire(row.key),
  invalidateTags: INVALIDATIONS.invalidateTags,
};

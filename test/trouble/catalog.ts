import type { CachePolicy } from 'nestjs-cache-guard';
import { untilStored, type Instance } from '../support/instance.js';
import { times } from '../support/row.js';

/** Many rows that never change, so that every load after `fill` is one that trouble has caused. */
export class Catalog {
  readonly keys: string[];
  /** The key of each load since `fill`. */
  readonly loaded: string[] = [];

  constructor(
    size: number,
    private readonly policy: CachePolicy<any> = {},
  ) {
    this.keys = times(size, (id) => `item:${id}`);
  }

  /** Puts every row in Redis. */
  async fill(instance: Instance): Promise<this> {
    const load = async (keys: string[]) => new Map(keys.map((key) => [key, `value of ${key}`]));
    await instance.cache.getOrLoadMany(this.keys, load, { ...(this.policy as object), key: (key) => key });
    await untilStored(instance);
    return this;
  }

  /** Reads one row, and throws if the answer is wrong. */
  async read({ cache }: Instance, key: string): Promise<void> {
    const value = await cache.getOrLoad(key, () => (this.loaded.push(key), `value of ${key}`), this.policy);
    if (value !== `value of ${key}`) throw new Error(`${key} was answered with ${value}`);
  }

  /** Reads the rows at once on each instance in turn, and gives the keys that were loaded for it. */
  async reloadsOn(instances: Instance[], keys = this.keys): Promise<string[]> {
    const before = this.loaded.length;
    for (const instance of instances) await Promise.all(keys.map((key) => this.read(instance, key)));
    return this.loaded.slice(before);
  }
}

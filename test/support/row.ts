import type { CachePolicy } from 'nestjs-cache-guard';
import type { Instance } from './instance.js';
import { until } from './until.js';

/** One row of a database behind one cache key. It counts its loads, and can hold one after it has read the value. */
export class Row {
  value: any = 'v1';
  /** When each load began. */
  readonly loadTimes: number[] = [];
  private gate: Promise<void> | undefined;

  constructor(
    readonly policy: CachePolicy<any> = {},
    readonly key = 'row:1',
  ) {}

  get loads(): number {
    return this.loadTimes.length;
  }

  /** The loader. It throws the value if that is an error. */
  readonly load = async (): Promise<any> => {
    const { value, gate } = this;
    this.gate = undefined;
    this.loadTimes.push(performance.now());
    await gate;
    if (value instanceof Error) throw value;
    return value;
  };

  read({ cache }: Instance): Promise<any> {
    return cache.getOrLoad(this.key, this.load, this.policy);
  }

  /** Reads on each instance in turn. */
  async readOn(...instances: Instance[]): Promise<any[]> {
    const values = [];
    for (const instance of instances) values.push(await this.read(instance));
    return values;
  }

  /** Makes the next load wait until the returned function is called. */
  holdNextLoad(): () => void {
    let release!: () => void;
    this.gate = new Promise((resolve) => (release = resolve));
    return release;
  }

  /** Starts a read whose load has read the row and then waits. `finish` lets it end, and gives the read's result. */
  async beginSlowRead(instance: Instance): Promise<{ finish: () => Promise<any> }> {
    const release = this.holdNextLoad();
    const before = this.loads;
    const read = this.read(instance);
    read.catch(() => undefined); // `finish` reports it.
    await until(() => this.loads > before);
    return { finish: () => (release(), read) };
  }

  /** Waits until each instance gives the row's present value. */
  async untilCurrentOn(...instances: Instance[]): Promise<void> {
    for (const instance of instances) await until(async () => (await this.read(instance)) === this.value);
  }
}

/** Each way to make a changed row's old value go. The row must carry the tag `rows`. */
export const INVALIDATIONS = {
  delete: ({ cache }: Instance, row: Row) => cache.delete(row.key),
  set: ({ cache }: Instance, row: Row) => cache.set(row.key, row.value, row.policy),
  invalidateTags: ({ cache }: Instance) => cache.invalidateTags('rows'),
  clear: ({ cache }: Instance) => cache.clear(),
};

/** An array of `count` results of `make`. */
export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

import type { Router } from '../connection/router.js';
import type { KeyRole, Keyspace } from '../keyspace.js';
import type { Examiner } from './examiner.js';
import type { Finding } from './finding.js';
import type { Place } from './headers.js';
import { Incomplete, scan } from './scan.js';

/** What part of a scan has found. */
export interface Page {
  /** Whether it is the first page of a step of the scan. Such a page comes also where nothing was found. */
  readonly isStep: boolean;
  readonly entries: readonly Finding[];
  /** Leases and filters. */
  readonly others: readonly KeyRole[];
}

/** Goes through what a namespace holds in Redis. Each way throws {@link Incomplete} at its end if it had to skip some. */
export class Browser {
  constructor(
    private readonly keys: Keyspace,
    private readonly router: Router,
    private readonly examiner: Examiner,
  ) {}

  /** Entries, leases and filters. */
  all(): AsyncGenerator<Page> {
    return this.pages(scan(this.router.shards, this.keys.pattern), () => true);
  }

  /** The entries and leases of the keys that begin with `prefix`. */
  from(prefix: string): AsyncGenerator<Page> {
    return this.pages(scan(this.router.shards, this.keys.entriesFrom(prefix)), (key) => key.startsWith(prefix));
  }

  /**
   * The entries and leases of one key. Redis has no list of its variants, so this scans the key's shard. No variant is
   * live without the key's generation record, so where only `live` entries are wanted, that may spare the scan.
   */
  async *of(key: string, wanted: 'all' | 'live'): AsyncGenerator<Page> {
    const [name, , generation] = this.keys.entryKeys({ key, variant: '' });
    const records = await this.router.use(generation, (connection) => connection.read<number>('exists', [generation]));
    const shard = this.router.shardOf(generation);
    if (!shard || (shard.ready && records === undefined))
      throw new Incomplete("The key's slot is moving or not served");
    const steps = wanted === 'live' && records === 0 ? [[name]] : scan([shard], this.keys.entriesOf(key));
    yield* this.pages(steps, (found) => found === key);
  }

  private async *pages(
    steps: AsyncIterable<string[]> | string[][],
    isWanted: (key: string) => boolean,
  ): AsyncGenerator<Page> {
    let unchecked = 0;
    for await (const names of steps) {
      const places: Place[] = [];
      const others: KeyRole[] = [];
      for (const name of names) {
        const role = this.keys.roleOf(name);
        if (!role || (role.kind !== 'filter' && !isWanted(role.key))) continue;
        if (role.kind === 'entry') places.push({ name, key: role.key, variant: role.variant });
        else others.push(role);
      }
      yield { isStep: true, entries: [], others };
      for await (const entries of this.examiner.examine(places)) {
        unchecked += entries.filter(({ state }) => state === 'unchecked').length;
        yield { isStep: false, entries, others: [] };
      }
    }
    if (unchecked > 0) throw new Incomplete(`A shard is away or a slot is moving, which left ${unchecked} unchecked`);
  }
}

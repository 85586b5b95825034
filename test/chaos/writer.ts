import { randomUUID } from 'node:crypto';
import type { CacheGuardService, Propagation } from 'nestjs-cache-guard';
import { now, type Peer } from '../support/peer.js';
import type { Write } from './history.js';
import type { Coordinator } from './instances.js';
import { keyOf } from './items.js';
import { withMark } from './marks.js';
import { ALL_ROWS, rowsTaggedLike, tagOf } from './rows.js';
import { ownerOf, policyOf, type Value } from './values.js';

const ROLLBACK = new Error('the transaction failed');

/** A transaction, as the work inside it sees it. */
export interface Transaction {
  id: string;
  /** Changes the source and tells the cache, which holds the change back. */
  write(method: Write['method'], row: number): Promise<void>;
}

/** A worker's writes. Each changes the source, which keeps the record, and then tells the cache. */
export class Writer {
  constructor(
    private readonly cache: CacheGuardService,
    private readonly coordinator: Peer<Coordinator>,
  ) {}

  async write(method: Write['method'], row: number, tenant: string): Promise<void> {
    const write = await this.changeSource(method, row, false);
    const { propagated } = await this.tellCache(write, row, tenant);
    await this.coordinator.call('endWrite', write.id, now(), propagated);
  }

  /**
   * Runs `work` in a transaction. One that `fails` sets values that nobody may see. It changes the source all the
   * same, as when the work throws after its commit, so that a set that does not become a delete shows too.
   */
  async transact(tenant: string, fails: boolean, work: (transaction: Transaction) => Promise<void>): Promise<void> {
    const id = randomUUID();
    const writes: number[] = [];
    const write: Transaction['write'] = async (method, row) => {
      const begun = await this.changeSource(method, row, true);
      writes.push(begun.id);
      await this.tellCache(begun, row, tenant, fails ? id : undefined);
    };
    const outcome = await this.cache
      .transaction(async () => {
        await work({ id, write });
        if (fails) throw ROLLBACK;
      })
      .catch((error) => error);
    const end = now();
    // A transaction does not tell whether Redis took its changes.
    const { redis, outbox } = this.cache.stats();
    for (const each of writes) await this.coordinator.call('endWrite', each, end, redis === 'up' && outbox === 0);
    if (outcome !== (fails ? ROLLBACK : undefined)) throw outcome ?? new Error('a failed transaction resolved');
  }

  private changeSource(method: Write['method'], row: number, inTransaction: boolean) {
    const rows = method === 'clear' ? ALL_ROWS : method === 'invalidateTags' ? rowsTaggedLike(row) : [row];
    return this.coordinator.call('beginWrite', method, rows, inTransaction);
  }

  private tellCache(
    { id, method, versions }: Pick<Write, 'id' | 'method' | 'versions'>,
    row: number,
    tenant: string,
    uncommittedIn?: string,
  ): Promise<Propagation> {
    const { cache } = this;
    const key = keyOf(row);
    return {
      delete: () => cache.delete(withMark(key, id)),
      invalidateTags: () => cache.invalidateTags(withMark(tagOf(row), id)),
      set: () =>
        cache.set<Value>(key, { item: row, tenant: ownerOf(row, tenant), versions, uncommittedIn }, policyOf(row)),
      clear: () => cache.clear(),
      expire: () => cache.expire(key),
    }[method]();
  }
}

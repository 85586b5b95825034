import { AsyncLocalStorage } from 'node:async_hooks';
import type { CacheGuardService } from 'nestjs-cache-guard';
import { batchOf, keyOf, kindOf, rowsOf } from './items.js';
import { pickPage } from './pages.js';
import type { Random } from './random.js';
import { SOURCE_ERROR, type Caller, type Reader } from './reader.js';
import { pickRow, rowsTaggedLike } from './rows.js';
import type { Writer } from './writer.js';

const READS = { getOrLoad: 880, get: 40, getOrLoadMany: 35, overlappingReads: 15, visits: 12 };
const WRITES = { delete: 10, set: 5, invalidateTags: 3, expire: 1, clear: 0.004 };
const TRANSACTIONS = { mixedTransaction: 4, tagThenPage: 1 };
const TRANSACTION_STEPS = { set: 3, delete: 2, invalidateTags: 1, getOrLoad: 2, getOrLoadMany: 1 };
/** The share of reads that ask for a page. */
const PAGE_SHARE = 0.15;
/** The share of transactions that fail. */
const FAILING_SHARE = 0.3;

/** How often a worker does what. */
export const OPERATIONS = { ...READS, ...WRITES, ...TRANSACTIONS };

/** The caller's tenant, which is the cache's partition. */
export const tenants = new AsyncLocalStorage<string>();

/** Makes up the operations of one lane of a worker. */
export class Workload {
  constructor(
    private readonly cache: CacheGuardService,
    private readonly reader: Reader,
    private readonly writer: Writer,
    private readonly random: Random,
  ) {}

  /** Runs an operation on an item of its own choice. */
  run(operation: keyof typeof OPERATIONS): Promise<unknown> {
    const { random } = this;
    const item =
      operation === 'tagThenPage' ? pickPage(random) : operation in READS ? this.pickItem() : pickRow(random);
    // A mixed transaction may come to any kind of item.
    const needsTenant = kindOf(item) === 'partitioned' || operation === 'mixedTransaction';
    const caller = { tenant: needsTenant ? random.pick(['ann', 'bob']) : '', loadMs: 60 * random.fraction() ** 4 };
    return tenants.run(caller.tenant, () => this.runOn(operation, item, caller));
  }

  private runOn(operation: keyof typeof OPERATIONS, item: number, caller: Caller): Promise<unknown> {
    switch (operation) {
      case 'getOrLoad':
      case 'get':
        return this.reader.read(operation, [item], caller);
      case 'getOrLoadMany':
        return this.reader.read(operation, this.pickBatch(item), caller);
      case 'overlappingReads':
        return this.overlappingReads(item, caller);
      case 'visits':
        return this.visits(item, caller);
      case 'mixedTransaction':
        return this.mixedTransaction(item, caller);
      case 'tagThenPage':
        return this.tagThenPage(item, caller);
      default:
        return this.writer.write(operation, item, caller.tenant);
    }
  }

  /** Two batches and two single reads that share items, begun in one tick and in any order. */
  private async overlappingReads(item: number, caller: Caller): Promise<void> {
    const reads = this.random.shuffled([
      () => this.reader.read('getOrLoadMany', batchOf(item), caller),
      () => this.reader.read('getOrLoadMany', this.pickBatch(item), caller),
      () => this.reader.read('getOrLoad', [item], caller),
      () => this.reader.read('getOrLoad', [this.random.pick(batchOf(item))], caller),
    ]);
    // Each on its own, so that the source's error in one does not hide a wrong answer in another.
    const results = await Promise.allSettled(reads.map((read) => read()));
    for (const result of results)
      if (result.status === 'rejected' && result.reason !== SOURCE_ERROR) throw result.reason;
  }

  /** Enough requests in a row for the last ones to be answered at the edge. */
  private async visits(item: number, caller: Caller): Promise<void> {
    for (let count = 0; count < 4; count++) await this.reader.visit(item, caller);
  }

  /** Up to five writes and reads. The writes stay within one tag, so that they meet each other. */
  private mixedTransaction(row: number, caller: Caller): Promise<void> {
    const { random } = this;
    return this.writer.transact(caller.tenant, random.fraction() < FAILING_SHARE, async (transaction) => {
      const inside = { ...caller, transaction: transaction.id };
      for (let steps = 1 + random.below(5); steps > 0; steps--) {
        const step = random.weighted(TRANSACTION_STEPS);
        if (step === 'getOrLoad') await this.reader.read(step, [random.pick([row, this.pickItem()])], inside);
        else if (step === 'getOrLoadMany') await this.reader.read(step, this.pickBatch(this.pickItem()), inside);
        else await transaction.write(step, random.pick(rowsTaggedLike(row)));
      }
    });
  }

  /** Invalidates an inner tag and then the outer key. If the key went first, a reader could refill it from the old row. */
  private tagThenPage(page: number, { tenant }: Caller): Promise<void> {
    return this.writer.transact(tenant, false, async (transaction) => {
      await transaction.write('invalidateTags', this.random.pick(rowsOf(page)));
      await this.cache.delete(keyOf(page));
    });
  }

  private pickItem(): number {
    return this.random.fraction() < PAGE_SHARE ? pickPage(this.random) : pickRow(this.random);
  }

  /** The item and up to five more, in any order and maybe repeated. */
  private pickBatch(item: number): number[] {
    const others = Array.from({ length: this.random.below(6) }, () => this.random.pick(batchOf(item)));
    return this.random.shuffled([item, ...others]);
  }
}

import { AsyncLocalStorage } from 'node:async_hooks';
import type { ParentLoad } from '../model/parent-load.js';
import { Transaction, type TransactionScope } from '../write/transaction.js';

interface Frame {
  readonly parent: ParentLoad | undefined;
  readonly transaction: Transaction | undefined;
}

/**
 * Knows whether a call comes from inside a loader or a transaction.
 *
 * Before Node 24 an enabled AsyncLocalStorage slows every promise in the process, so it is switched off whenever no
 * loader and no transaction is running.
 */
export class LoadScope implements TransactionScope {
  private readonly storage = new AsyncLocalStorage<Frame>();
  private users = 0;

  /** Whether the caller is certainly inside neither. */
  get isTopLevel(): boolean {
    return this.users === 0 || this.storage.getStore() === undefined;
  }

  // A timer or a listener may outlive the load or transaction in which it was made.
  parent(): ParentLoad | undefined {
    const parent = this.frame()?.parent;
    return parent?.ended ? undefined : parent;
  }

  transaction(): Transaction | undefined {
    const transaction = this.frame()?.transaction;
    return transaction?.ended ? undefined : transaction;
  }

  /** Calls a loader. Each call must be matched by one of {@link leave}. */
  enterLoad(parent: ParentLoad, loader: () => unknown): unknown {
    this.users++;
    return this.storage.run({ parent, transaction: undefined }, loader);
  }

  leave(): void {
    if (--this.users === 0) this.storage.disable();
  }

  /** Runs `work` in the caller's transaction, or in a new one that ends with it. */
  async transact<T>(work: () => T | Promise<T>): Promise<T> {
    const outer = this.transaction();
    const transaction = outer ?? new Transaction();
    const frame = { parent: this.parent(), transaction };
    this.users++;
    try {
      return await this.storage.run(frame, work);
    } catch (error) {
      transaction.fail();
      throw error;
    } finally {
      this.leave();
      if (!outer) await transaction.end();
    }
  }

  private frame(): Frame | undefined {
    return this.users === 0 ? undefined : this.storage.getStore();
  }
}

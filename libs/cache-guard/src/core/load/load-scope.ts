import { AsyncLocalStorage } from 'node:async_hooks';
import type { Breaker } from '../../protection/breaker.js';
import { Transaction } from '../write/transaction.js';

/** A running load, as the reads inside its loader see it. */
export interface Parent {
  readonly ended: boolean;
  /** Notes that it waits for `child` until the returned function is called. */
  waitFor(child: Child): () => void;
  /** Whether it, or a load that it was called from, is loading this entry. */
  isLoading(id: string): boolean;
  /** Whether it, or a load that it was called from, is this breaker's probe. */
  isProbing(breaker: Breaker): boolean;
  /** Notes that it was given an old value or a fallback, so that its result must not be stored as fresh. */
  taint(): void;
}

/** Something that a load can wait for. */
export interface Child {
  /** The load that it in turn waits for, once there is one. */
  readonly load: (Parent & { readonly children: Iterable<Child> }) | undefined;
}

interface Frame {
  readonly parent: Parent | undefined;
  readonly transaction: Transaction | undefined;
}

/**
 * Knows whether a call comes from inside a loader or a transaction.
 *
 * Before Node 24 an enabled AsyncLocalStorage slows every promise in the process, so it is switched off whenever no
 * loader and no transaction is running.
 */
export class LoadScope {
  private readonly storage = new AsyncLocalStorage<Frame>();
  private users = 0;

  /** Whether the caller is certainly inside neither. */
  get isTopLevel(): boolean {
    return this.users === 0 || this.storage.getStore() === undefined;
  }

  // A timer or a listener may outlive the load or transaction in which it was made.
  parent(): Parent | undefined {
    const parent = this.frame()?.parent;
    return parent?.ended ? undefined : parent;
  }

  transaction(): Transaction | undefined {
    const transaction = this.frame()?.transaction;
    return transaction?.ended ? undefined : transaction;
  }

  /** Calls a loader. Each call must be matched by one of {@link leave}. */
  enterLoad(parent: Parent, loader: () => unknown): unknown {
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
      transaction.failed = true;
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

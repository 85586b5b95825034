import { OwnStorage } from '../../inputs/storages.js';
import { Continuations } from '../../support/continuations.js';
import type { ParentLoad } from '../model/parent-load.js';
import { UnitTransactions, type Transaction, type TransactionHolder } from './transaction.js';

interface Frame {
  readonly parent: ParentLoad | undefined;
  readonly holder: TransactionHolder | undefined;
  readonly unit: UnitOfWork | undefined;
  /** The `@CachePut` method that is running, inside `parent` if there is one. */
  readonly put?: ParentLoad | undefined;
}

/** A request that may write, as `OwnWrites` sees it. */
export class WritingRequest {
  /** Code that it leaves running after its response counts as a job. */
  isOpen = true;
  lastWrite = 0;
}

/** A request that may write, or a call of a `@CacheEvict` or `@CachePut` method. All of its code shares this object. */
export class UnitOfWork {
  /** Turned off once the request is known to be a read, as a GraphQL query is. */
  mayWrite = true;
  /** Those that its code has begun or used. A unit inside another shares them. */
  transactions: UnitTransactions;

  /** Set for the unit of a request, and for those inside it. */
  readonly request: WritingRequest | undefined;

  constructor(outer?: UnitOfWork, request = outer?.request) {
    this.request = request;
    this.transactions = outer?.transactions ?? new UnitTransactions();
  }
}

/**
 * Knows whether a call comes from inside a loader or a transaction.
 *
 * Before Node 24 an enabled AsyncLocalStorage slows every promise in the process, so it is switched off whenever no
 * loader and no transaction is running.
 */
export class LoadScope {
  /** Open transactions whose library can tell whether the caller is inside them. Each must be a user meanwhile. */
  readonly claims = new Map<TransactionHolder, () => boolean>();
  /** Open transactions that have written, and whose code is not known. */
  readonly unfollowed = new Set<object>();
  private readonly storage = new OwnStorage<Frame>();
  private readonly continuations = new Continuations();
  private users = 0;

  /** Whether any load, unit of work or followed transaction is running. */
  get isOn(): boolean {
    return this.users > 0;
  }

  /** Whether the caller is certainly inside neither. */
  get isTopLevel(): boolean {
    return this.users === 0 || (this.storage.getStore() === undefined && this.claims.size === 0);
  }

  // A timer or a listener may outlive the load or transaction in which it was made.
  parent(): ParentLoad | undefined {
    const parent = this.frame()?.parent;
    return parent?.ended ? undefined : parent;
  }

  /** The load or `@CachePut` method whose result will be built from what the caller reads. */
  builder(): ParentLoad | undefined {
    const put = this.frame()?.put;
    return put && !put.ended ? put : this.parent();
  }

  transaction(): Transaction | undefined {
    const frame = this.frame();
    const held = frame?.holder?.open;
    if (held?.isCertain) return held;
    return (this.claims.size > 0 ? this.claimed() : undefined) ?? frame?.unit?.transactions.of(this.parent()) ?? held;
  }

  /** Whether the caller could be inside a transaction that has written, though nothing shows it. */
  mayBeUncommitted(): boolean {
    return this.unfollowed.size > 0 && !this.unit() && !this.transaction();
  }

  /** What the caller's context was last entered with. */
  holder(): TransactionHolder | undefined {
    return this.frame()?.holder;
  }

  /** The unit of work that the caller is inside. */
  unit(): UnitOfWork | undefined {
    return this.frame()?.unit;
  }

  /** Calls code that may write. Each call must be matched by one of {@link leave}. */
  enterUnit<T>(unit: UnitOfWork, work: () => T): T {
    const frame = this.changed({ unit });
    this.users++;
    return this.storage.run(frame, work);
  }

  /** Calls a loader. Each call must be matched by one of {@link leave}. */
  enterLoad(parent: ParentLoad, loader: () => unknown): unknown {
    this.users++;
    // A loader may return another's promise as it is. `UncommittedRows` sees only those awaited in the load's context.
    const call = this.unfollowed.size > 0 ? async (): Promise<unknown> => await loader() : loader;
    return this.storage.run({ parent, holder: undefined, unit: this.unit() }, call);
  }

  /** Calls a `@CachePut` method, inside its caller's transaction. Each call must be matched by one of {@link leave}. */
  enterPut<T>(put: ParentLoad, work: () => T): T {
    const frame = this.changed({ put });
    this.users++;
    return this.storage.run(frame, work);
  }

  /** Calls a transaction's work. Each call must be matched by one of {@link leave}. */
  enterTransaction<T>(holder: TransactionHolder, work: () => T): T {
    const frame = this.changed({ holder });
    this.users++;
    return this.storage.run(frame, work);
  }

  /** Puts the code that awaits `promise` inside the holder's transactions, until the result is called, once. */
  enterAfter(promise: Promise<unknown>, holder: TransactionHolder): () => void {
    // This switches the storage on, so that its own promise hook runs before the one that enters it.
    this.enterTransaction(holder, () => undefined);
    const stop = this.continuations.precede(promise, () => {
      if (this.users > 0) this.storage.enterWith(this.changed({ holder }));
    });
    return () => {
      stop();
      this.leave();
    };
  }

  /** Keeps the contexts alive. Each call must be matched by one of {@link leave}. */
  retain(): void {
    this.users++;
  }

  leave(): void {
    if (--this.users === 0) this.storage.disable();
  }

  private claimed(): Transaction | undefined {
    if (this.parent()) return undefined;
    for (const [holder, isCallers] of this.claims) if (isCallers()) return holder.open;
    return undefined;
  }

  /** The caller's frame, with some of its parts replaced. */
  private changed(parts: Partial<Frame>): Frame {
    return { parent: this.parent(), holder: this.holder(), unit: this.unit(), put: this.frame()?.put, ...parts };
  }

  private frame(): Frame | undefined {
    return this.users === 0 ? undefined : this.storage.getStore();
  }
}

import { promiseHooks } from 'node:v8';
import { afterTurn } from '../../support/concurrency.js';
import type { ParentLoad } from '../model/parent-load.js';
import type { LoadScope } from '../scope/load-scope.js';

/** An open transaction that has written. */
interface Source {
  /** The load whose loader began it. */
  readonly owner: ParentLoad | undefined;
}

/**
 * Finds the loads that get a transaction's rows from a statement which somebody else sent. DataLoader and Prisma's
 * `findUnique` merge their callers into one statement, and DataLoader keeps its promise for later ones.
 *
 * Such a load is woken by the statement's result, or awaits a promise which that result has settled. Other loads that
 * run meanwhile are woken by their own events, and are stored as ever.
 */
export class UncommittedRows {
  private readonly sources = new Set<Source>();
  private readonly settled = new WeakMap<object, Source>();
  /** Whose rows are waking the code that runs now. */
  private waking: { readonly source: Source; readonly isResult: boolean } | undefined;
  private stopHook: (() => void) | undefined;

  constructor(private readonly scope: LoadScope) {}

  /** Says that a result of `source` is about to be handed over. */
  follow(source: Source): void {
    // The hook slows every promise, so a transaction that no load runs beside goes without it.
    if (!this.scope.isOn) return;
    this.sources.add(source);
    this.stopHook ??= this.startHook();
    this.wake(source, true);
  }

  /** Says that the transaction has ended. */
  forget(source: Source): void {
    if (!this.sources.delete(source) || this.sources.size > 0) return;
    this.stopHook?.();
    this.stopHook = undefined;
  }

  /** Code that has been woken either awaits again or returns, and the hook runs in its context both times. */
  private startHook(): () => void {
    const mark = (): void => this.waking && this.scope.parent()?.markUncommitted(this.waking.source.owner);
    return promiseHooks.createHook({
      init: (_promise, parent) => {
        const source = !this.waking && parent && this.settled.get(parent);
        if (source && this.sources.has(source)) this.wake(source, false);
        mark();
      },
      settled: (promise) => {
        if (this.waking?.isResult) this.settled.set(promise, this.waking.source);
        mark();
      },
    }) as () => void;
  }

  private wake(source: Source, isResult: boolean): void {
    const waking = (this.waking = { source, isResult });
    afterTurn(() => {
      if (this.waking === waking) this.waking = undefined;
    });
  }
}

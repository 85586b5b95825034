/** Effects of one kind do not depend on each other's order beyond that in which they are started. */
type EffectKind = 'invalidation' | 'write' | 'addition';

/** What the cache holds back until a database transaction has ended. */
export class Transaction {
  private hasEnded = false;
  private hasFailed = false;
  private readonly effects: { kind: EffectKind; apply: () => Promise<unknown> }[] = [];
  private readonly checks: (() => Promise<void>)[] = [];

  get ended(): boolean {
    return this.hasEnded;
  }

  /** Whether any part of the work has failed. A nested part may have been rolled back alone. */
  get failed(): boolean {
    return this.hasFailed;
  }

  fail(): void {
    this.hasFailed = true;
  }

  /** Runs `check` when the work has ended, before any effect. */
  beforeEnd(check: () => Promise<void>): void {
    this.checks.push(check);
  }

  defer(kind: EffectKind, apply: () => Promise<unknown>): void {
    this.effects.push({ kind, apply });
  }

  /** Applies the effects in order. Neighbours of one kind go together, and so share round trips. */
  async end(): Promise<void> {
    this.hasEnded = true;
    if (this.checks.length > 0) await Promise.all(this.checks.map((check) => check()));
    let running: Promise<unknown>[] = [];
    let runningKind: EffectKind | undefined;
    for (const { kind, apply } of this.effects) {
      if (kind !== runningKind && running.length > 0) {
        await Promise.all(running);
        running = [];
      }
      runningKind = kind;
      running.push(apply());
    }
    await Promise.all(running);
  }
}

/** Knows the transaction that the caller is inside. */
export interface TransactionScope {
  transaction(): Transaction | undefined;
}

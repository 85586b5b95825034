import type { Change } from '../model/change.js';

/** What the cache holds back until a database transaction has ended. */
export class Transaction {
  private hasEnded = false;
  private hasFailed = false;
  private readonly preparations: (() => Promise<unknown>)[] = [];
  private readonly checks: (() => void)[] = [];
  private readonly effects: (() => Promise<unknown>)[] = [];
  private readonly keys = new Set<string>();
  private readonly tags = new Set<string>();
  private clears = false;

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

  /** Runs `prepare` when the work has ended, and waits for it. `check` runs right before the effects. */
  beforeEnd(prepare: () => Promise<unknown>, check?: () => void): void {
    this.preparations.push(prepare);
    if (check) this.checks.push(check);
  }

  /** Holds back `apply`, which makes the changes. */
  defer(changes: readonly Change[], apply: () => Promise<unknown>): void {
    this.effects.push(apply);
    for (const { kind, name } of changes) {
      if (kind === 'clear') this.clears = true;
      else (kind === 'tag' ? this.tags : this.keys).add(name);
    }
  }

  /** Whether one of its changes so far invalidates an entry with this key and these tags. */
  invalidates(key: string, tags: readonly string[]): boolean {
    return this.clears || this.keys.has(key) || tags.some((tag) => this.tags.has(tag));
  }

  /** Starts the effects in order and all at once, so that nothing can come between a write's check and the write. */
  async end(): Promise<void> {
    this.hasEnded = true;
    if (this.preparations.length > 0) await Promise.all(this.preparations.map((prepare) => prepare()));
    for (const check of this.checks) check();
    await Promise.all(this.effects.map((apply) => apply()));
  }
}

/** Knows the transaction that the caller is inside. */
export interface TransactionScope {
  transaction(): Transaction | undefined;
}

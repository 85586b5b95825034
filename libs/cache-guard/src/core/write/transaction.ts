import { type Change, ChangeSet } from '../model/change.js';

/** Leads to a transaction, for as long as one is open. */
export interface TransactionHolder {
  readonly open: Transaction | undefined;
}

/** What the cache holds back until a database transaction has ended. */
export class Transaction implements TransactionHolder {
  /** The invalidations that it holds back. A write counts as a delete. */
  readonly changes = new ChangeSet();
  /** Those of its changes that are not writes. */
  readonly invalidations = new ChangeSet();
  /** `false` if its callers may in truth be beside it. */
  readonly isCertain: boolean = true;
  private hasEnded = false;
  private hasFailed = false;
  /** The outer transaction that took over its effects. */
  private heir: Transaction | undefined;
  private readonly preparations: (() => Promise<unknown>)[] = [];
  private readonly checks: (() => void)[] = [];
  private readonly effects: (() => Promise<unknown>)[] = [];

  constructor(
    readonly outer?: Transaction,
    /** It was seen on a database client, and not declared with `transaction()`. */
    readonly isNoticed = false,
  ) {}

  /** Itself, or once it has ended, the nearest one around it that has not. */
  get open(): Transaction | undefined {
    return this.hasEnded ? this.outer?.open : this;
  }

  /** Whether any part of the work has failed. A nested part may have been rolled back alone. */
  get failed(): boolean {
    return this.heir?.failed ?? this.hasFailed;
  }

  fail(): void {
    this.hasFailed = true;
  }

  /** Whether it is `other`, or nested in it. */
  isWithin(other: Transaction): boolean {
    return this === other || (this.outer?.isWithin(other) ?? false);
  }

  /** Runs `prepare` when the work has ended, and waits for it. `check` runs right before the effects. */
  beforeEnd(prepare: () => Promise<unknown>, check?: () => void): void {
    this.preparations.push(prepare);
    if (check) this.checks.push(check);
  }

  /** Holds back a write. `apply` makes the changes. */
  defer(changes: readonly Change[], apply: () => Promise<unknown>): void {
    this.effects.push(apply);
    this.changes.add(changes);
  }

  /** Holds back an invalidation. */
  deferInvalidation(changes: readonly Change[], apply: () => Promise<unknown>): void {
    this.effects.push(apply);
    this.changes.add(changes);
    this.invalidations.add(changes);
  }

  /** Whether one of its changes so far invalidates an entry with this key and these tags. */
  invalidates(key: string, tags: readonly string[]): boolean {
    return (
      this.changes.touchesKey(key) ||
      tags.some((tag) => this.changes.touchesTag(tag)) ||
      (this.outer?.open?.invalidates(key, tags) ?? false)
    );
  }

  /**
   * Leaves the effects to the transaction around it, if that is still open. Else it starts them in order and all at
   * once, so that nothing can come between a write's check and the write.
   */
  async end(): Promise<void> {
    this.hasEnded = true;
    this.heir = this.outer?.open;
    if (this.heir) return this.bequeath(this.heir);
    const preparations = this.preparations.splice(0);
    if (preparations.length > 0) await Promise.all(preparations.map((prepare) => prepare()));
    for (const check of this.checks.splice(0)) check();
    await Promise.all(this.effects.splice(0).map((apply) => apply()));
  }

  private bequeath(heir: Transaction): void {
    heir.hasFailed ||= this.hasFailed;
    heir.changes.add(this.changes);
    heir.invalidations.add(this.invalidations);
    for (const prepare of this.preparations.splice(0)) heir.preparations.push(prepare);
    for (const check of this.checks.splice(0)) heir.checks.push(check);
    for (const apply of this.effects.splice(0)) heir.effects.push(apply);
  }
}

/** Knows the transaction that the caller is inside. */
export interface TransactionScope {
  transaction(): Transaction | undefined;
  /** Whether the caller could be inside a transaction that has written, though nothing shows it. */
  mayBeUncommitted(): boolean;
}

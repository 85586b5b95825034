import { ChangeSet, type Change } from '../model/change.js';
import type { ParentLoad } from '../model/parent-load.js';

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
  private successor: Transaction | undefined;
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
    return this.successor?.failed ?? this.hasFailed;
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
    this.successor = this.outer?.open;
    if (this.successor) return this.handOver(this.successor);
    const preparations = this.preparations.splice(0);
    if (preparations.length > 0) await Promise.all(preparations.map((prepare) => prepare()));
    for (const check of this.checks.splice(0)) check();
    await Promise.all(this.effects.splice(0).map((apply) => apply()));
  }

  private handOver(successor: Transaction): void {
    successor.hasFailed ||= this.hasFailed;
    successor.changes.add(this.changes);
    successor.invalidations.add(this.invalidations);
    for (const prepare of this.preparations.splice(0)) successor.preparations.push(prepare);
    for (const check of this.checks.splice(0)) successor.checks.push(check);
    for (const apply of this.effects.splice(0)) successor.effects.push(apply);
  }
}

/** A database transaction that was begun somewhere in a unit of work. */
export interface Member {
  /** The load whose loader began it. */
  readonly owner: ParentLoad | undefined;
  /** Has it tell `transaction` when and how it ends. */
  relate(transaction: Transaction): void;
  /** Makes invalidations at once. */
  evict(changes: readonly Change[]): Promise<unknown>;
}

/** The open database transactions of one unit of work. Any of its code may have been handed any of them. */
export class UnitTransactions {
  /** Whether the unit has committed a write, which a later `set` may stand for. */
  hasCommitted = false;
  private members: readonly Member[] = [];
  private last: JointTransaction | undefined;

  get isEmpty(): boolean {
    return this.members.length === 0;
  }

  add(member: Member): void {
    if (!this.has(member)) this.members = [...this.members, member];
  }

  delete(member: Member): void {
    this.members = this.members.filter((other) => other !== member);
  }

  has(member: Member): boolean {
    return this.members.includes(member);
  }

  /** What the code of this load, or of no load, may be inside. */
  of(load: ParentLoad | undefined): Transaction | undefined {
    if (this.members.length === 0) return undefined;
    const members = this.members.filter(({ owner }) => (owner?.ended ? undefined : owner) === load);
    if (members.length === 0) return undefined;
    return this.last?.standsFor(members) ? this.last : (this.last = new JointTransaction(this, members));
  }
}

/**
 * Stands for the transactions that are open in a unit, and ends with the last of them. Nothing says which of them its
 * caller is inside, if any. So an invalidation is made at once and again as each ends, and a value is stored only if
 * all of them commit.
 */
export class JointTransaction extends Transaction {
  override readonly isCertain: boolean = false;
  private readonly members: Set<Member>;

  constructor(
    private readonly unit: UnitTransactions,
    members: readonly Member[],
  ) {
    super();
    this.members = new Set(members);
    for (const member of members) member.relate(this);
  }

  standsFor(members: readonly Member[]): boolean {
    return members.length === this.members.size && members.every((member) => this.members.has(member));
  }

  /** Says that one has ended. Returns whether that was the last. */
  leave(member: Member): boolean {
    return this.members.delete(member) && this.members.size === 0;
  }

  override defer(changes: readonly Change[], apply: () => Promise<unknown>): void {
    super.defer(changes, apply);
    // The write may be that of a branch which has committed, and then the old value must not stay meanwhile.
    const [member] = this.members;
    if (this.unit.hasCommitted) void member?.evict(changes);
  }
}

import type { Change } from '../model/change.js';
import type { ParentLoad } from '../model/parent-load.js';
import { Transaction } from './transaction.js';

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

import { setTimeout as sleep } from 'node:timers/promises';
import { isOfKey, type Change } from '../../core/model/change.js';
import type { Connection } from '../connection/connection.js';
import type { Router, Shard } from '../connection/router.js';
import type { Namespace } from '../namespace.js';
import { ChangeSet } from './change-set.js';
import type { Journal } from './journal.js';
import { decodeChanges, type Announcement } from './messages.js';
import type { Outbox } from './outbox.js';
import { ROUND_SIZE, type Publisher } from './publisher.js';
import type { Serials, Watermarks } from './watermarks.js';

const TURN_POLL_MS = 25;

/** An announcement, with those of its changes that belong to one shard. */
interface Lost extends Pick<Announcement, 'sender' | 'serial'> {
  readonly changes: readonly Change[];
}

/** What a new primary may lack. */
interface Debt {
  readonly shard: Shard;
  readonly serials: Serials;
  readonly held: ChangeSet;
  lost: Lost[];
}

/**
 * Sends a new primary the recent changes that its watermarks do not cover. Every instance knows them, so the instances
 * take turns and raise the watermarks as they go: each change is sent once, by whoever comes first.
 */
export class Replay {
  private readonly debts: Debt[] = [];

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly journal: Journal,
    private readonly watermarks: Watermarks,
    private readonly outbox: Outbox,
    private readonly publisher: Publisher,
  ) {}

  /** Finds out what the primary may lack, and keeps that from being read. */
  async prepare(shard: Shard, connection: Connection): Promise<void> {
    const recent = this.journal.list();
    const serials: Serials = new Map(recent.map(({ sender }) => [sender, 0]));
    if (recent.length > 0) await this.watermarks.exchange(shard, connection, serials);
    const lost = uncovered(recent, serials).map(({ sender, serial, json }) => {
      return { sender, serial, changes: decodeChanges(json).filter((change) => this.shardOf(change) === shard) };
    });
    const held = new ChangeSet();
    for (const { changes } of lost) held.add(changes);
    if (held.size === 0) return;
    this.outbox.hold(held);
    this.debts.push({ shard, serials, held, lost });
  }

  /** Begins to send what {@link prepare} has found. Redis must be up. */
  run(): void {
    for (const debt of this.debts.splice(0)) void this.pay(debt);
  }

  /** Tells a shard how far it has this instance's own changes. On a Cluster, the reply also shows a failover. */
  async vouch(shard: Shard): Promise<void> {
    const serial = this.outbox.size === 0 ? this.publisher.serial : 0;
    if (!this.journal.isEmpty) await this.exchange(shard, new Map([[this.namespace.instance, serial]]));
  }

  private async pay(debt: Debt): Promise<void> {
    const { shard, serials } = debt;
    for (let isMine; debt.lost.length > 0;) {
      isMine = await this.exchange(shard, serials, 'take');
      debt.lost = uncovered(debt.lost, serials);
      if (isMine === false) await sleep(TURN_POLL_MS);
      else if (isMine === undefined || !(await this.payRound(debt))) break;
    }
    // In new trouble, the rest is this instance's to send like any change of its own.
    for (const { changes } of debt.lost) this.outbox.add('queued', changes);
    await this.exchange(shard, serials, 'leave');
    this.outbox.release(debt.held);
  }

  private async payRound({ lost, serials }: Debt): Promise<boolean> {
    const changes = new ChangeSet();
    let count = 0;
    while (count < lost.length && changes.size < ROUND_SIZE) changes.add(lost[count++]!.changes);
    const round = lost.splice(0, count);
    if (!(await this.publisher.send([...changes]))) return false;
    // A watermark cannot pass an announcement that this instance never heard.
    for (const { sender, serial } of round) if (serial === serials.get(sender)! + 1) serials.set(sender, serial);
    return true;
  }

  private async exchange(shard: Shard, serials: Serials, turn?: 'take' | 'leave'): Promise<boolean | undefined> {
    return shard.ready && this.watermarks.exchange(shard, shard.ready, serials, turn).catch(() => undefined);
  }

  private shardOf(change: Change): Shard | undefined {
    return isOfKey(change) ? this.router.shardOf(this.namespace.keys.generation(change.name)) : this.router.head;
  }
}

/** The first release numbers no announcement, so none of its own is covered. */
function uncovered<T extends Pick<Announcement, 'sender' | 'serial'>>(all: readonly T[], serials: Serials): T[] {
  return all.filter(({ sender, serial }) => serial === undefined || serial > serials.get(sender)!);
}

import { setTimeout as sleep } from 'node:timers/promises';
import { CLEAR, type Change, ChangeSet } from '../../core/model/change.js';
import type { Connection } from '../connection/connection.js';
import type { Router, Shard } from '../connection/router.js';
import { script } from '../connection/script.js';
import type { Log } from '../../support/log.js';
import type { Namespace } from '../namespace.js';
import { shardPrefix, type Checkpoints, type Rollback } from './checkpoints.js';
import type { Journal } from './journal.js';
import { decodeChanges, encodeChanges, type Announcement } from './messages.js';
import type { Outbox } from './outbox.js';
import { ROUND_SIZE, type Publisher } from './publisher.js';

const WATERMARK_MS = 24 * 3600 * 1000;
/** How long the right to replay outlives an instance that dies with it. */
const TURN_MS = 1000;
const TURN_POLL_MS = 25;
/** Within this time, an instance that has outlived a restart of Redis is back and has checked it. */
const WITNESS = { waitMs: 3000, pollMs: 100 };

// Keys: the turn, and some watermarks. Arguments: the instance, what to do with the turn, and a serial for each mark.
const EXCHANGE = script(
  'Watermarks',
  `local holder = ARGV[2] ~= '' and try('GET', KEYS[1])
local replies = { (not holder or holder == ARGV[1] or redis.call('PTTL', KEYS[1]) < 0) and 1 or 0 }
if replies[1] == 1 and ARGV[2] == 'take' then try('SET', KEYS[1], ARGV[1], 'PX', ${TURN_MS}) end
if replies[1] == 1 and ARGV[2] == 'leave' then redis.call('DEL', KEYS[1]) end
for i = 2, #KEYS do
  replies[i] = tonumber(string.match(try('GET', KEYS[i]) or '', '^%d+$') or 0)
  if tonumber(ARGV[i + 1]) > replies[i] then
    try('SET', KEYS[i], ARGV[i + 1], 'PX', ${WATERMARK_MS})
    replies[i] = tonumber(ARGV[i + 1])
  end
end
return replies`,
);

/** For each sender, the serial up to which a shard has applied its announcements. */
type Serials = Map<string, number>;

/** An announcement, with those of its changes that belong to one shard. */
interface Lost extends Pick<Announcement, 'sender' | 'serial'> {
  readonly changes: readonly Change[];
}

/** What a new primary may lack. */
interface Backlog {
  readonly shard: Shard;
  /** This instance has missed no announcement that could be among the lost. */
  readonly isComplete: boolean;
  readonly serials: Serials;
  readonly held: ChangeSet;
  readonly rollback: Rollback | undefined;
  lost: Lost[];
}

/**
 * Sends a new primary the recent changes that it lacks.
 *
 * Each shard holds watermarks, which say how far it has applied each instance's changes. A replica gets a watermark
 * after those changes, so once it is promoted, its watermarks say what it may lack. Every instance's journal has the
 * changes, so the instances take turns and raise the watermarks as they go: each change is sent once, by whoever comes
 * first. A primary that may lack older changes too is sent a `clear`.
 */
export class Replay {
  private readonly backlogs = new Map<Shard, Backlog>();
  private isClosing = false;

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly journal: Journal,
    private readonly checkpoints: Checkpoints,
    private readonly outbox: Outbox,
    private readonly publisher: Publisher,
    private readonly log: Log,
  ) {}

  /** Finds out what the primary may lack, and keeps that from being read. */
  async prepare(shard: Shard, connection: Connection): Promise<void> {
    const rollback = await this.checkpoints.findRollback(shard, connection);
    const clear = rollback && clearFor(rollback);
    const recent = clear ? [clear, ...this.journal.list()] : this.journal.list();
    const serials: Serials = new Map(recent.map(({ sender }) => [sender, 0]));
    if (recent.length > 0) await this.exchangeOn(connection, shard, serials);
    // A `clear` may stand for this shard's changes, where the journal overflowed.
    const isLacking = (change: Change): boolean =>
      change.kind === 'clear'
        ? shard === this.router.head || this.journal.hasOverflowed
        : this.router.shardOfChange(change) === shard;
    const lost = uncovered(recent, serials).map(({ sender, serial, json }) => {
      return { sender, serial, changes: sender === clear?.sender ? [CLEAR] : decodeChanges(json).filter(isLacking) };
    });
    const held = new ChangeSet();
    for (const { changes } of lost) held.add(changes);
    // A server that keeps refusing writes is prepared again and again, each time for the same changes.
    const earlier = this.backlogs.get(shard);
    if (earlier) this.outbox.release(earlier.held);
    this.backlogs.delete(shard);
    if (held.size === 0) return;
    this.outbox.hold(held);
    this.backlogs.set(shard, { shard, serials, held, lost, rollback, isComplete: this.journal.isComplete });
  }

  /** Begins to send what {@link prepare} has found. Redis must be up. */
  run(): void {
    const backlogs = [...this.backlogs.values()];
    this.backlogs.clear();
    for (const backlog of backlogs) void this.send(backlog);
  }

  /** Stops waiting for another instance to check a snapshot. Otherwise, short-lived instances would never clear it. */
  hurry(): void {
    this.isClosing = true;
  }

  /** Tells a shard how far it has this instance's own changes. On a Cluster, the reply also shows a failover. */
  async raiseOwnWatermark(shard: Shard): Promise<void> {
    const serial = this.outbox.isClearFor(shard) ? this.publisher.acknowledgedSerial : 0;
    if (!this.journal.isEmpty) await this.exchange(shard, new Map([[this.namespace.instance, serial]]));
  }

  private async send(backlog: Backlog): Promise<void> {
    const { shard, serials, rollback } = backlog;
    if (rollback && (rollback.isWitnessed || !(await this.isCheckedByAnother(shard)))) {
      this.log.warn('Redis may have gone back to an older state, so the cache is cleared.');
    } else if (rollback) {
      backlog.lost = backlog.lost.filter(({ sender }) => sender !== clearFor(rollback).sender);
    }
    for (let isMine; backlog.lost.length > 0;) {
      isMine = await this.exchange(shard, serials, 'take');
      backlog.lost = uncovered(backlog.lost, serials);
      if (isMine === false) await sleep(TURN_POLL_MS);
      else if (isMine === undefined || !(await this.sendRound(backlog))) break;
    }
    // In new trouble, the rest is this instance's to send like any change of its own.
    for (const { changes } of backlog.lost) this.outbox.add('unsent', changes);
    await this.exchange(shard, serials, 'leave');
    this.outbox.release(backlog.held);
  }

  private async isCheckedByAnother(shard: Shard): Promise<boolean> {
    for (const end = performance.now() + WITNESS.waitMs; shard.ready && performance.now() < end;) {
      if (!(await this.checkpoints.findRollback(shard, shard.ready).catch(() => true))) return true;
      if (this.isClosing) break;
      await sleep(WITNESS.pollMs);
    }
    return false;
  }

  private async sendRound({ lost, serials, isComplete }: Backlog): Promise<boolean> {
    const changes = new ChangeSet();
    let count = 0;
    while (count < lost.length && changes.size < ROUND_SIZE) changes.add(lost[count++]!.changes);
    const round = lost.splice(0, count);
    if (!(await this.publisher.publishNow([...changes]))) return false;
    // A watermark cannot pass an announcement that this instance never heard.
    for (const { sender, serial } of round) {
      const mark = serials.get(sender)!;
      if (serial !== undefined && (isComplete || serial === mark + 1)) serials.set(sender, Math.max(mark, serial));
    }
    return true;
  }

  /** `undefined` if the shard gives no answer. */
  private async exchange(shard: Shard, serials: Serials, turn?: 'take' | 'leave'): Promise<boolean | undefined> {
    return shard.ready && this.exchangeOn(shard.ready, shard, serials, turn).catch(() => undefined);
  }

  /**
   * Raises the shard's watermarks to `serials`, and `serials` to the shard's. With `turn` it takes or leaves the right
   * to replay to this shard, and resolves to whether that was free.
   */
  private async exchangeOn(connection: Connection, shard: Shard, serials: Serials, turn = ''): Promise<boolean> {
    const prefix = shardPrefix(this.namespace.keys, this.router, shard);
    if (prefix === undefined) return true;
    const senders = [...serials.keys()];
    const [isFree, ...marks] = (await connection.run(EXCHANGE, {
      keys: [`${prefix}:replay`, ...senders.map((sender) => `${prefix}:${sender}`)],
      args: [this.namespace.instance, turn, ...serials.values()],
    })) as number[];
    senders.forEach((sender, index) => serials.set(sender, marks[index]!));
    return isFree === 1;
  }
}

/** It has a sender of its own, whose watermark tells the other instances that it has been sent. */
function clearFor({ mark }: Rollback): Announcement {
  return { sender: `rollback-${mark}`, serial: 1, json: encodeChanges([CLEAR]), count: 1 };
}

/** The first release numbers no announcement, so none of its own is covered. */
function uncovered<T extends Pick<Announcement, 'sender' | 'serial'>>(all: readonly T[], serials: Serials): T[] {
  return all.filter(({ sender, serial }) => serial === undefined || serial > serials.get(sender)!);
}

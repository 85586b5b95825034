import type { Change, ChangeSet } from '../../core/model/change.js';
import { Batcher, type Tick } from '../../support/batcher.js';
import { WorkCounter } from '../../support/concurrency.js';
import type { Availability } from '../availability.js';
import { sendInChunks } from '../connection/chunks.js';
import type { ChangeSender, Delivery } from './change-sender.js';
import type { Outbox, Queue } from './outbox.js';

/** A backlog goes out in rounds of this many changes, so that reads get their turn in between. */
export const ROUND_SIZE = 5000;
const QUEUES: readonly Queue[] = ['queued', 'parked', 'heard'];

/** Sends this instance's changes to Redis, one tick's together, and queues those that may not have arrived. */
export class Publisher {
  private readonly batcher: Batcher<readonly Change[], boolean>;
  private readonly underWay = new WorkCounter();
  private unanswered = 0;

  constructor(
    private readonly availability: Availability,
    private readonly sender: ChangeSender,
    private readonly outbox: Outbox,
    tick: Tick,
  ) {
    this.batcher = new Batcher(tick, 'writes', async (requests) => {
      const deliveries = await this.deliver(requests.flat(), 'queued');
      this.unanswered -= requests.length;
      let end = 0;
      return requests.map(({ length }) => deliveries.slice(end, (end += length)).every(isApplied));
    });
  }

  get isPublishing(): boolean {
    return this.unanswered > 0;
  }

  /** `false` if some of the changes had to be queued. */
  publish(changes: readonly Change[]): Promise<boolean> {
    if (this.availability.state === 'away') return this.send(changes);
    this.unanswered++;
    return this.batcher.add(changes);
  }

  /** The same without waiting for the end of the tick. */
  async send(changes: readonly Change[]): Promise<boolean> {
    return (await this.deliver(changes, 'queued')).every(isApplied);
  }

  /** Sends what waits in the outbox, as far as it is due. Redis must be up. */
  flush(): void {
    for (const queue of QUEUES) for (const set of this.outbox.take(queue)) void this.sendBacklog(set, queue);
  }

  /** Resolves when the changes that are being sent have arrived or been queued. */
  drain(): Promise<void> {
    return this.underWay.drain();
  }

  private async sendBacklog(set: ChangeSet, from: Queue): Promise<void> {
    this.underWay.begin();
    let round: Change[] = [];
    for (const change of set) {
      if (round.push(change) < ROUND_SIZE) continue;
      await this.deliver(round, from);
      round = [];
    }
    await this.deliver(round, from);
    this.outbox.release(set);
    this.underWay.end();
  }

  private async deliver(changes: readonly Change[], from: Queue): Promise<Delivery[]> {
    const { availability, outbox } = this;
    this.underWay.begin();
    if (availability.state === 'starting') await availability.start();
    const deliveries =
      availability.state === 'up'
        ? await sendInChunks(changes, (some) => this.sender.send(some, from === 'queued'))
        : changes.map((): Delivery => 'unsent');
    const withFate = (fate: Delivery): Change[] => changes.filter((_, index) => deliveries[index] === fate);
    if (!deliveries.every(isApplied)) {
      outbox.add(from, withFate('unsent'));
      outbox.add('parked', withFate('announced'));
    }
    this.underWay.end();
    return deliveries;
  }
}

function isApplied(delivery: Delivery): boolean {
  return delivery === 'applied';
}

import type { CacheKey } from '../../core/model/cache-key.js';
import type { Change } from '../../core/model/change.js';
import type { NamespaceVersion, Lease, Observation } from '../../core/tiers/shared-tier.js';
import { Batcher } from '../../support/batcher.js';
import { isCluster } from '../connection/client-factory.js';
import { formatTime } from '../entries/entry-format.js';
import type { Leases } from '../entries/leases.js';
import type { ConnectionManager } from '../connection/connection-manager.js';
import { encodeChanges } from './messages.js';
import { CHANGE } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';
import type { Outbox } from './outbox.js';
import type { Call } from '../connection/script.js';
import type { Connection } from '../connection/connection.js';
import { chunks } from '../connection/slots.js';
import { Sweeper } from '../entries/sweeper.js';
import { newToken } from '../tokens.js';

/** A delete that also takes a lease, for a write. */
interface Replacement extends Change {
  readonly address: CacheKey;
  readonly observation: Observation | undefined;
  readonly token: string;
  granted: boolean;
  lease?: Lease;
}

/** The steps that the change script takes for one change to a key. */
interface KeyWork {
  readonly change: Change;
  readonly steps: Call[];
}

/** Sends this instance's changes to Redis, one tick's together, and queues those that may not have arrived. */
export class Publisher {
  private readonly batcher = new Batcher<readonly Change[], boolean>(async (requests) => {
    const sent = await this.sendNow(requests.flat());
    return requests.map(() => sent);
  });
  private readonly sweeper: Sweeper;

  constructor(
    private readonly connections: ConnectionManager,
    private readonly namespace: Namespace,
    private readonly outbox: Outbox,
    private readonly leases: Leases,
  ) {
    this.sweeper = new Sweeper(namespace);
  }

  publish(changes: readonly Change[]): Promise<boolean> {
    return this.connections.isCutOff ? this.sendNow(changes) : this.batcher.add(changes);
  }

  async replace(address: CacheKey, observation?: Observation): Promise<{ propagated: boolean; lease?: Lease }> {
    const token = newToken();
    const change: Replacement = { kind: 'delete', name: address.key, address, observation, token, granted: false };
    const propagated = await this.publish([change]);
    return { propagated, lease: change.lease };
  }

  /** Sends what waits in the outbox. */
  async replay(): Promise<void> {
    if (this.outbox.size > 0) await this.sendNow(this.outbox.take());
  }

  private sendNow(changes: readonly Change[]): Promise<boolean> {
    return this.connections.send(
      (connection) => Promise.all(chunks(changes, undefined).map(({ items }) => this.send(connection, items))),
      () => this.outbox.queue(changes),
    );
  }

  private async send(connection: Connection, changes: Change[]): Promise<void> {
    let work = changes.flatMap((change) => this.keyWork(change));
    if (isCluster(connection.client)) {
      // The entries must be gone before the message goes out, or its hearers could fetch them again.
      const slots = chunks(work, ({ steps }) => steps[0]!.keys[0]!);
      await Promise.all(slots.map(({ items }) => this.run(connection, items, undefined)));
      work = [];
    }
    const version = this.namespace.readHead(await this.run(connection, work, this.announcement(changes)))!;
    this.outbox.remember(changes);
    for (const change of changes) {
      if (isReplacement(change) && change.granted) change.lease = this.leaseOf(connection, change, version);
    }
    if (changes.some(({ kind }) => kind === 'clear')) void this.sweeper.sweep(connection);
  }

  /** Runs the change script, notes which leases it granted, and returns the rest of its reply. */
  private async run(connection: Connection, work: KeyWork[], announcement: Call | undefined): Promise<unknown> {
    const steps = work.flatMap((each) => each.steps);
    const parts = announcement ? [...steps, announcement] : steps;
    const call = {
      keys: parts.flatMap(({ keys }) => keys),
      args: [steps.length, ...parts.flatMap(({ args }) => args)],
    };
    const replies = (await connection.run(CHANGE, call)) as unknown[];
    let at = 0;
    for (const { change, steps } of work) {
      at += steps.length;
      if (isReplacement(change)) change.granted = replies[at - 1] === 1;
    }
    return replies[at];
  }

  private keyWork(change: Change): KeyWork[] {
    const { keys, clock } = this.namespace;
    if (change.kind !== 'delete' && change.kind !== 'expire') return [];
    const plain = keys.entryKeys({ key: change.name, variant: '' });
    if (change.kind === 'expire') {
      return [{ change, steps: [{ keys: plain, args: ['expire', formatTime(clock.now()), newToken()] }] }];
    }
    if (!isReplacement(change)) return [{ change, steps: [{ keys: plain, args: ['delete', '', ''] }] }];
    const { address, observation, token } = change;
    const steps = [
      { keys: plain, args: observation ? ['check', observation.generation, ''] : ['delete', '', ''] },
      { keys: keys.entryKeys(address), args: ['grant', token, address.variant === '' ? '' : 'v'] },
    ];
    return [{ change, steps }];
  }

  private announcement(changes: Change[]): Call {
    const { keys, instance, highestStamp } = this.namespace;
    const clears = changes.some(({ kind }) => kind === 'clear') ? 1 : 0;
    const tags = changes.filter(({ kind }) => kind === 'tag').map(({ name }) => name);
    const args = [keys.channel, encodeChanges(instance, changes), newToken(), clears, highestStamp, ...tags];
    return { keys: [keys.head, keys.tags], args };
  }

  private leaseOf(connection: Connection, { address, observation, token }: Replacement, now: NamespaceVersion): Lease {
    const { epoch, stamp } = observation?.version ?? now;
    const fence = { entryId: token, epoch, stamp, generation: address.variant === '' ? '' : token };
    return this.leases.hold(connection, address, token, fence);
  }
}

function isReplacement(change: Change): change is Replacement {
  return 'token' in change;
}

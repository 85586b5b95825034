import type { Change } from '../../core/model/change.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import { Batcher, type Tick } from '../../support/batcher.js';
import { isCluster } from '../connection/client-factory.js';
import type { ConnectionManager } from '../connection/connection-manager.js';
import type { Connection } from '../connection/connection.js';
import type { ScriptCall } from '../connection/script.js';
import { chunks } from '../connection/slots.js';
import { formatTime } from '../entries/entry-format.js';
import type { EntryReader } from '../entries/entry-reader.js';
import { Sweeper } from '../entries/sweeper.js';
import { CHANGE } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';
import { newToken } from '../tokens.js';
import { encodeChanges } from './messages.js';
import type { Outbox } from './outbox.js';
import { isSet, type SetSender } from './set-sender.js';

/** The steps that the change script takes for one change to a key. */
interface KeyWork {
  readonly change: Change;
  readonly steps: ScriptCall[];
}

/** Sends this instance's changes to Redis, one tick's together, and queues those that may not have arrived. */
export class Publisher {
  private readonly batcher: Batcher<readonly Change[], boolean>;
  private readonly sweeper: Sweeper;
  private unanswered = 0;

  constructor(
    private readonly connections: ConnectionManager,
    private readonly namespace: Namespace,
    private readonly outbox: Outbox,
    private readonly reader: EntryReader,
    private readonly sets: SetSender,
    tick: Tick,
  ) {
    this.sweeper = new Sweeper(namespace);
    this.batcher = new Batcher(tick, 'writes', async (requests) => {
      const sent = await this.sendNow(requests.flat());
      this.unanswered -= requests.length;
      return requests.map(() => sent);
    });
  }

  get isPublishing(): boolean {
    return this.unanswered > 0;
  }

  publish(changes: readonly Change[]): Promise<boolean> {
    if (this.connections.isCutOff) return this.sendNow(changes);
    this.unanswered++;
    return this.batcher.add(changes);
  }

  /** Sends what waits in the outbox. */
  async replay(): Promise<void> {
    if (this.outbox.size > 0) await this.sendNow(this.outbox.take());
  }

  private sendNow(changes: readonly Change[]): Promise<boolean> {
    return this.connections.send(
      async (connection) => {
        // Every part has ended before a failure is reported, so that no `set` resolves while it could still land.
        const parts = chunks(changes, undefined).map(({ items }) => this.send(connection, items));
        await Promise.allSettled(parts);
        await Promise.all(parts);
      },
      () => this.outbox.queue(changes),
    );
  }

  private async send(connection: Connection, given: Change[]): Promise<void> {
    const changes = withoutOvertakenSets(given);
    await (isCluster(connection.client)
      ? this.sendToCluster(connection, changes)
      : this.sendToOne(connection, changes));
    this.outbox.remember(changes);
    if (changes.some(({ kind }) => kind === 'clear')) void this.sweeper.sweep(connection);
  }

  /** One round trip: the changes and their message in one script, and the values behind it. */
  private async sendToOne(connection: Connection, changes: Change[]): Promise<void> {
    const sets = changes.filter(isSet);
    const work = changes.flatMap((change) => this.keyWork(change));
    const changing = this.run(connection, work, this.announcement(changes));
    if (sets.length > 0) await Promise.allSettled([changing, this.sets.sendAhead(connection, sets)]);
    const version = this.namespace.readHead(await changing)!;
    if (sets.length > 0) await this.sets.sendGranted(connection, sets, version);
  }

  /** Two round trips: a key's entries must be gone before its message goes out, or its hearers could fetch them again. */
  private async sendToCluster(connection: Connection, changes: Change[]): Promise<void> {
    const sets = changes.filter(isSet);
    const work = changes.flatMap((change) => this.keyWork(change));
    const isWide = ({ kind }: Change): boolean => kind === 'tag' || kind === 'clear';
    const wide = changes.filter(isWide);
    const [version] = await Promise.all([
      wide.length > 0 ? this.announce(connection, wide) : sets.length > 0 && this.reader.version(connection),
      ...chunks(work, ({ steps }) => steps[0]!.keys[0]!).map(({ items }) => this.run(connection, items, undefined)),
    ]);
    const ofKeys = changes.filter((change) => !isWide(change));
    await Promise.all([
      ofKeys.length > 0 && this.announce(connection, ofKeys),
      version && this.sets.sendGranted(connection, sets, version),
    ]);
  }

  private async announce(connection: Connection, changes: Change[]): Promise<NamespaceVersion | undefined> {
    return this.namespace.readHead(await this.run(connection, [], this.announcement(changes)));
  }

  /** Runs the change script, notes which leases it granted, and returns the rest of its reply. */
  private async run(connection: Connection, work: KeyWork[], announcement: ScriptCall | undefined): Promise<unknown> {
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
      if (isSet(change)) change.granted = replies[at - 1] === 1;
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
    if (!isSet(change)) return [{ change, steps: [{ keys: plain, args: ['delete', '', ''] }] }];
    const { grant, observation } = change;
    const steps = [
      { keys: plain, args: observation ? ['check', observation.generation, ''] : ['delete', '', ''] },
      { keys: keys.entryKeys(grant.cacheKey), args: ['grant', grant.token, grant.generation === '' ? '' : 'v'] },
    ];
    return [{ change, steps }];
  }

  private announcement(changes: Change[]): ScriptCall {
    const { keys, instance, highestStamp } = this.namespace;
    const clears = changes.some(({ kind }) => kind === 'clear') ? 1 : 0;
    const tags = changes.filter(({ kind }) => kind === 'tag').map(({ name }) => name);
    const args = [keys.channel, encodeChanges(instance, changes), newToken(), clears, highestStamp, ...tags];
    return { keys: [keys.head, keys.tags], args };
  }
}

/** A value is stored after all the changes that go with it, so a `set` that a later one invalidates becomes a delete. */
function withoutOvertakenSets(changes: readonly Change[]): Change[] {
  const laterTags = new Set<string>();
  let clearsLater = false;
  const kept = changes.toReversed().map((change) => {
    const { kind, name } = change;
    if (kind === 'tag') laterTags.add(name);
    clearsLater ||= kind === 'clear';
    const isOvertaken = isSet(change) && (clearsLater || change.draft.tags.some((tag) => laterTags.has(tag)));
    return isOvertaken ? { kind, name } : change;
  });
  return kept.reverse();
}

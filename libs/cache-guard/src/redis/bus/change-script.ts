import { isOfKey, type Change } from '../../core/model/change.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Connection } from '../connection/connection.js';
import { isReplyError } from '../connection/errors.js';
import type { ScriptCall } from '../connection/script.js';
import { formatTime } from '../entries/entry-format.js';
import type { Leases } from '../entries/leases.js';
import type { Sweeper } from '../entries/sweeper.js';
import { CHANGE } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';
import { newToken } from '../keyspace.js';
import type { Journal } from './journal.js';
import { encodeChanges, type Announcement } from './messages.js';
import { isSet } from './set-sender.js';

/** Changes to put on the bus. `isParked` says that their keys' shard has not got them. */
interface News {
  readonly changes: readonly Change[];
  readonly isParked: boolean;
}

/** Calls the {@link CHANGE} script, and takes in its reply. */
export class ChangeScript {
  private lastSent = 0;

  constructor(
    private readonly namespace: Namespace,
    private readonly journal: Journal,
    private readonly leases: Leases,
    private readonly sweeper: Sweeper,
  ) {}

  /** A key in the slot that a change to a key works on. */
  keyOf({ name }: Change): string {
    return this.namespace.keys.generation(name);
  }

  /** Applies the changes to keys among `changes`. With `news` it resolves to the namespace's version after those. */
  async run(connection: Connection, changes: readonly Change[], news?: News): Promise<NamespaceVersion | undefined> {
    const ofKeys = changes.filter(isOfKey);
    const steps = ofKeys.flatMap((change) => this.stepsOf(change));
    const announcement = news && this.numbered(news);
    const parts = announcement ? [...steps, this.announcing(news.changes, announcement)] : steps;
    const call = {
      keys: parts.flatMap(({ keys }) => keys),
      args: [steps.length, ...parts.flatMap(({ args }) => args)],
    };
    const replies = (await connection.run(CHANGE, call).catch((error: unknown) => {
      if (!isReplyError(error)) for (const { grant } of ofKeys.filter(isSet)) this.leases.orphan(grant);
      throw error;
    })) as unknown[];

    let at = 0;
    for (const change of ofKeys) {
      at += isSet(change) ? 2 : 1;
      if (isSet(change) && replies[at - 1] === 1) change.grantedBy = connection;
    }
    if (!announcement) return undefined;
    this.namespace.serial = Math.max(this.namespace.serial, announcement.serial);
    this.journal.add(announcement, news.isParked);
    const version = this.namespace.readHead(replies[at]);
    if (news.changes.some(({ kind }) => kind === 'clear')) void this.sweeper.sweep();
    return version;
  }

  private stepsOf(change: Change): ScriptCall[] {
    const { keys, clock } = this.namespace;
    const plain = keys.entryKeys({ key: change.name, variant: '' });
    if (change.kind === 'expire') return [{ keys: plain, args: ['expire', formatTime(clock.now()), newToken()] }];
    if (!isSet(change)) return [{ keys: plain, args: ['delete', '', ''] }];
    const { grant, observation } = change;
    return [
      { keys: plain, args: observation ? ['check', observation.generation, ''] : ['delete', '', ''] },
      { keys: this.leases.keysOf(grant), args: ['grant', grant.token, grant.generation === '' ? '' : 'g'] },
    ];
  }

  private numbered({ changes, isParked }: News): Announcement & { serial: number } {
    const serial = ++this.lastSent;
    const json = encodeChanges(changes, { serial, isParked });
    return { sender: this.namespace.instance, serial, json, count: changes.length };
  }

  private announcing(changes: readonly Change[], { sender, json }: Announcement): ScriptCall {
    const { namespace } = this;
    const { keys, channel, highestStamp } = namespace;
    const clears = changes.some(({ kind }) => kind === 'clear');
    const tags = changes.filter(({ kind }) => kind === 'tag').map(({ name }) => name);
    if (clears || tags.length > 0) namespace.forgetVersion();
    const args = [channel, `${sender} ${json}`, newToken(), clears ? 1 : 0, highestStamp, ...tags];
    return { keys: [keys.head, keys.tags, keys.sweep, keys.overflow], args };
  }
}

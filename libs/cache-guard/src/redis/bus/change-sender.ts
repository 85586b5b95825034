import { isOfKey, type Change } from '../../core/model/change.js';
import { chunks } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import type { Router } from '../connection/router.js';
import type { HeadReader } from '../entries/entry-validator.js';
import type { ChangeScript } from './change-script.js';
import { isSet, type SetSender } from './set-sender.js';

/** How far a change has got. One that is only `announced` is on the bus, but its key's shard lacks it. */
export type Delivery = 'applied' | 'announced' | 'unsent';

/** Applies one command's worth of changes and announces them, in the order that the kind of server allows. */
export class ChangeSender {
  constructor(
    private readonly router: Router,
    private readonly script: ChangeScript,
    private readonly head: HeadReader,
    private readonly sets: SetSender,
  ) {}

  /** `isNews` says that the bus has not had them, and so should also hear of those whose shard is away. */
  send(given: readonly Change[], isNews: boolean): Promise<Delivery[]> {
    // A value that is held up on an earlier connection must not land behind these.
    const quiet = this.sets.quiet();
    if (quiet) return quiet.then(() => this.send(given, isNews));
    const changes = withoutOvertakenSets(given);
    return this.router.isSharded ? this.sendToShards(changes, isNews) : this.sendToOne(changes);
  }

  /** One round trip: the changes and their message in one script, and the values behind it. */
  private async sendToOne(changes: Change[]): Promise<Delivery[]> {
    const sets = changes.filter(isSet);
    const version = await this.router.useHead(async (connection) => {
      const changing = this.script.run(connection, changes, { changes, isParked: false });
      // Both have ended before a failure is reported, so that no `set` resolves while it could still land.
      if (sets.length > 0) await Promise.allSettled([changing, this.sets.sendAhead(connection, sets)]);
      return changing;
    });
    if (sets.length > 0) await this.sets.sendGranted(sets, version);
    return changes.map(() => (version ? 'applied' : 'unsent'));
  }

  /** Two round trips: a key's entries must be gone before its message goes out, or its hearers could fetch them again. */
  private async sendToShards(changes: Change[], isNews: boolean): Promise<Delivery[]> {
    const sets = changes.filter(isSet);
    const wide = changes.filter(({ kind }) => kind === 'tag' || kind === 'clear');
    const missed = new Set<Change>();
    const applyToKey = async ({ items }: { items: Change[] }): Promise<void> => {
      const apply = (connection: Connection): Promise<true> => this.script.run(connection, items).then(() => true);
      if (!(await this.router.use(this.script.keyOf(items[0]!), apply))) for (const change of items) missed.add(change);
    };
    const [version] = await Promise.all([
      wide.length > 0 ? this.announce(wide, false) : sets.length > 0 ? this.head.fetch(false) : undefined,
      ...chunks(changes.filter(isOfKey), ({ name }) => name).map(applyToKey),
    ]);
    const applied = changes.filter((change) => (isOfKey(change) || change.kind === 'forget') && !missed.has(change));
    const [hasApplied, hasParked] = await Promise.all([
      applied.length > 0 && this.announce(applied, false),
      missed.size > 0 && isNews && this.announce([...missed], true),
      this.sets.sendGranted(sets, version),
    ]);
    return changes.map((change) => {
      if (missed.has(change)) return hasParked ? 'announced' : 'unsent';
      return (change.kind === 'tag' || change.kind === 'clear' ? version : hasApplied) ? 'applied' : 'unsent';
    });
  }

  private announce(changes: Change[], isParked: boolean): ReturnType<ChangeScript['run']> {
    return this.router.useHead((connection) => this.script.run(connection, [], { changes, isParked }));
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

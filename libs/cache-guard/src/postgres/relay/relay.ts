import type { Cache } from '../../core/cache.js';
import { liveKeys } from '../../core/read/inspector.js';
import type { Installation } from '../schema/installation.js';
import { ANY_TABLE } from '../track/tags.js';
import { BEGINNING, type Feed, type LogPosition, type PollResult, ChangeLog } from './change-log.js';
import { Invalidation } from './invalidation.js';
import type { LegacyLog } from './legacy-log.js';
import { GroupBatch, GROUP_SIZE, type Group, type RecordMapper } from './mapper.js';
import { SCHEMA_OPERATIONS, unknownRows } from './record.js';

/** With nothing new, a checkpoint is only renewed this often. */
const QUIET_CHECKPOINT_MS = 60_000;
/** A checkpoint follows at once after this many records, which is all that the next instance to start may read again. */
const CHECKPOINT_RECORDS = 1000;

/**
 * Carries recorded changes to the cache. Every instance reads every record and works out its own invalidations, since
 * releases differ in their tags. Whoever has sent some to Redis leaves a receipt, and the others skip those that are
 * the same as theirs. Those who poll before the receipt is there send the same again.
 */
export class Relay {
  /** The changes that Redis lacks, and when the first of them was found. */
  backlog: { rows: number; since: number } | undefined;
  /** Every change up to here is invalidated on this instance. */
  private seen = BEGINNING;
  /** Every change up to here is invalidated in Redis too. */
  private sent = BEGINNING;
  private checkpointAt = 0;
  private recordsSinceCheckpoint = 0;
  private isRunning = false;

  constructor(
    readonly feed: Feed,
    private readonly mapper: RecordMapper,
    private readonly installation: Installation,
    private readonly cache: Cache,
    private readonly hasRedis: boolean,
  ) {}

  /** The position behind which this instance needs no record any more. */
  get done(): LogPosition {
    return this.sent;
  }

  /** Without Redis the cache is empty, so no earlier change matters. */
  async open(): Promise<void> {
    this.seen = this.sent = await (this.hasRedis ? this.feed.resume() : this.feed.now());
  }

  /** Resolves when every change that was committed before the call is invalidated on this instance. */
  async catchUp(): Promise<void> {
    // While one shard is away, sending its records again and again would keep evicting from the others.
    const isInStep = this.cache.isInStep;
    const from = isInStep ? this.sent : this.seen;
    const isFromSent = from === this.sent;
    let polled = await this.feed.since(from);
    const isSchemaNew = polled.lost.length > 0 || polled.records.some(([, , kind]) => SCHEMA_OPERATIONS.includes(kind));
    if (isSchemaNew) await this.installation.refresh();
    if (polled.lost.length > 0 && this.hasRedis) polled = await this.skipWhatIsSent(from, polled, isInStep);
    await this.installation.notePartitions(polled.records.flatMap(([, , , , , , partition]) => partition ?? []));
    if (!this.isRunning) polled = await this.skipFirstInstallation(polled);
    if (polled.records.length + polled.lost.length > 0) this.checkpointAt = 0;

    const unsent = await this.deliver(polled, isInStep);
    this.seen = polled.position;
    this.isRunning = true;
    if (isFromSent && unsent === 0) {
      this.sent = polled.position;
      this.backlog = undefined;
      this.recordsSinceCheckpoint += polled.records.length;
      // No receipt says that lost records are dealt with, and a release that has just been installed waits for this.
      if (isSchemaNew || this.recordsSinceCheckpoint >= CHECKPOINT_RECORDS) await this.checkpoint();
    } else {
      const { rows = 0, since = performance.now() } = this.backlog ?? {};
      this.backlog = { rows: unsent + (isFromSent ? 0 : rows), since };
    }
  }

  /** For when any table may have changed, and no record can say so. */
  async invalidateAll(): Promise<void> {
    await invalidationOf([this.groupOfLost([ANY_TABLE])]).send(this.cache);
  }

  /** Notes how far Redis has this release's invalidations, for the instances that start later. */
  async checkpoint(): Promise<void> {
    if (!this.hasRedis || performance.now() < this.checkpointAt) return;
    // If Redis has been away since start-up, a checkpoint at the beginning keeps every record from being removed.
    await this.feed.checkpoint(this.sent === BEGINNING ? { ...BEGINNING, at: 1 } : this.sent);
    this.checkpointAt = performance.now() + QUIET_CHECKPOINT_MS;
    this.recordsSinceCheckpoint = 0;
  }

  /** Another instance may have sent the lost records. Sending them again would clear every cache for nothing. */
  private async skipWhatIsSent(from: LogPosition, polled: PollResult, isInStep: boolean): Promise<PollResult> {
    const checkpoint = await this.feed.resume();
    if (checkpoint.at <= from.at) return polled;
    const rest = await this.feed.since(checkpoint);
    // The schema may have changed again since the first poll.
    await this.installation.refresh();
    await this.receive([this.groupOfLost(polled.lost)], isInStep);
    return rest;
  }

  /** A first installation invalidates every table, since the database may have been reset. An empty cache skips that. */
  private async skipFirstInstallation(polled: PollResult): Promise<PollResult> {
    const records = polled.records.filter(([, , operation]) => operation !== 'FIRST');
    if (records.length === polled.records.length || (this.hasRedis && !this.cache.isInStep)) return polled;
    const keys = liveKeys(this.cache);
    const first = await keys.next().catch(() => undefined);
    await keys.return(undefined);
    return first?.done ? { ...polled, records } : polled;
  }

  /** Resolves to the number of records whose invalidations Redis still lacks. */
  private async deliver(polled: PollResult, isInStep: boolean): Promise<number> {
    const receipts = new Set(polled.records.flatMap(([, source, , list]) => (source === null ? list! : [])));
    const sentByOthers: Group[] = [];
    const batch = new GroupBatch();
    let unsent = 0;
    const send = async (): Promise<void> => {
      const { invalidation, fingerprints, size } = batch.take();
      if (!(await invalidation.send(this.cache))) unsent += size;
      else if (this.hasRedis) await this.feed.confirm(fingerprints);
    };
    if (polled.lost.length > 0) batch.add(this.groupOfLost(polled.lost));
    for (const group of this.mapper.groupsOf(polled.records)) {
      const isSent = receipts.has(group.fingerprint);
      if (isSent) sentByOthers.push(group);
      else batch.add(group);
      // Until this instance read of a schema change, it could store entries with the tags of the old schema.
      if (isSent && group.isOfSchema && this.isRunning) batch.add({ ...group, own: new Invalidation() });
      if (batch.size >= GROUP_SIZE) await send();
    }
    if (batch.size > 0) await send();
    if (sentByOthers.length > 0) await this.receive(sentByOthers, isInStep);
    return unsent;
  }

  /** Waits for what others have sent to arrive on the bus, or else applies it here. */
  private async receive(groups: readonly Group[], isInStep: boolean): Promise<void> {
    if (!(isInStep && (await this.cache.hearAll()))) await invalidationOf(groups).applyHere(this.cache);
  }

  private groupOfLost(lost: readonly string[]): Group {
    return this.mapper.groupOf('lost', lost.map(unknownRows));
  }
}

function invalidationOf(groups: readonly Group[]): Invalidation {
  const batch = new GroupBatch();
  for (const group of groups) batch.add(group);
  return batch.take().invalidation;
}

const INSPECT_EVERY_MS = 1000;
/** Records stay at least this long, for the instances that have not read them yet. */
const PRUNE_EVERY_MS = 5000;
const NOTE_RUNNING_EVERY_MS = 3_600_000;

/** The chores between rounds: following the schema, noting how far the relay has come, and removing old records. */
export class Housekeeper {
  private inspectAt = performance.now() + INSPECT_EVERY_MS;
  private pruneAt = 0;
  private noteRunningAt = 0;
  /** How far the relay had come at the last pruning. */
  private prunable: LogPosition = BEGINNING;

  constructor(
    private readonly relay: Relay,
    private readonly installation: Installation,
    private readonly legacy: LegacyLog,
  ) {}

  /** Does what is due. */
  async run(): Promise<void> {
    const { feed } = this.relay;
    if (performance.now() >= this.pruneAt) await this.prune();
    if (!(feed instanceof ChangeLog)) return;
    if (performance.now() >= this.noteRunningAt) {
      await feed.noteRunning();
      this.noteRunningAt = performance.now() + NOTE_RUNNING_EVERY_MS;
    }
    if (performance.now() >= this.inspectAt) {
      this.inspectAt = performance.now() + INSPECT_EVERY_MS;
      await this.installation.inspect();
      await this.installation.repair();
    }
  }

  private async prune(): Promise<void> {
    const { relay, installation, legacy, prunable } = this;
    await relay.checkpoint();
    if (prunable !== BEGINNING) {
      if (await relay.feed.prune(prunable)) return;
      if (relay.feed !== legacy && installation.hasLegacy && (await legacy.prune(prunable, installation.sources)))
        return;
    }
    this.prunable = relay.done;
    this.pruneAt = performance.now() + PRUNE_EVERY_MS;
  }
}

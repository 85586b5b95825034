import type { Cache } from '../../core/cache.js';
import type { Installation } from '../schema/installation.js';
import { ANY_TABLE } from '../track/tags.js';
import { BEGINNING, type Feed, type Position, type Scan } from './change-log.js';
import { Invalidation } from './invalidation.js';
import { Batcher, GROUP_SIZE, type Group, type Mapper } from './mapper.js';
import { SCHEMA_OPERATIONS, unknownRows } from './record.js';

/** With nothing new, a checkpoint is only renewed this often. */
const QUIET_CHECKPOINT_MS = 60_000;
/** A checkpoint follows at once after this many records, which is all that the next instance to start may read again. */
const CHECKPOINT_RECORDS = 1000;

/**
 * Carries recorded changes to the cache. Every instance reads every record and works out its own invalidations, since
 * releases differ in their tags. Whoever has sent some to Redis leaves a receipt, and the others skip those that are
 * the same as theirs. At worst two instances send the same.
 */
export class Relay {
  /** The changes that Redis lacks, and when the first of them was found. */
  backlog: { rows: number; since: number } | undefined;
  /** Every change up to here is invalidated on this instance. */
  private seen = BEGINNING;
  /** ... and up to here in Redis too. */
  private sent = BEGINNING;
  private checkpointAt = 0;
  private recordsSinceCheckpoint = 0;
  private isRunning = false;

  constructor(
    readonly feed: Feed,
    private readonly mapper: Mapper,
    private readonly installation: Installation,
    private readonly cache: Cache,
    private readonly hasRedis: boolean,
  ) {}

  /** The position behind which this instance needs no record any more. */
  get done(): Position {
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
    const continues = from === this.sent;
    let scan = await this.feed.since(from);
    const isSchemaNew = scan.lost.length > 0 || scan.records.some(([, , kind]) => SCHEMA_OPERATIONS.includes(kind));
    if (isSchemaNew) await this.installation.refresh();
    if (scan.lost.length > 0 && this.hasRedis) scan = await this.skipWhatIsSent(from, scan, isInStep);
    await this.installation.notePartitions(scan.records.flatMap(([, , , , , , partition]) => partition ?? []));
    if (!this.isRunning) scan = await this.skipFirstInstallation(scan);
    if (scan.records.length + scan.lost.length > 0) this.checkpointAt = 0;

    const unsent = await this.deliver(scan, isInStep);
    this.seen = scan.position;
    this.isRunning = true;
    if (continues && unsent === 0) {
      this.sent = scan.position;
      this.backlog = undefined;
      this.recordsSinceCheckpoint += scan.records.length;
      // No receipt says that lost records are dealt with, and a release that has just been installed waits for this.
      if (isSchemaNew || this.recordsSinceCheckpoint >= CHECKPOINT_RECORDS) await this.checkpoint();
    } else {
      const { rows = 0, since = performance.now() } = this.backlog ?? {};
      this.backlog = { rows: unsent + (continues ? 0 : rows), since };
    }
  }

  /** For when any table may have changed, and no record can say so. */
  async invalidateAll(): Promise<void> {
    await invalidationOf([this.groupOfLost([ANY_TABLE])]).send(this.cache);
  }

  /** Notes how far Redis has this release's invalidations, for the instances that start later. */
  async checkpoint(): Promise<void> {
    if (!this.hasRedis || performance.now() < this.checkpointAt) return;
    // While Redis is away since start-up, it keeps the records that are there from being removed.
    await this.feed.checkpoint(this.sent === BEGINNING ? { ...BEGINNING, at: 1 } : this.sent);
    this.checkpointAt = performance.now() + QUIET_CHECKPOINT_MS;
    this.recordsSinceCheckpoint = 0;
  }

  /** Another instance may have sent the lost records. Sending them again would clear every cache for nothing. */
  private async skipWhatIsSent(from: Position, scan: Scan, isInStep: boolean): Promise<Scan> {
    const checkpoint = await this.feed.resume();
    if (checkpoint.at <= from.at) return scan;
    const rest = await this.feed.since(checkpoint);
    // The schema may have changed again since the first scan.
    await this.installation.refresh();
    await this.hear([this.groupOfLost(scan.lost)], isInStep);
    return rest;
  }

  /** It may follow a reset of the database. But an empty cache has nothing to lose, and its filters are yet to be built. */
  private async skipFirstInstallation(scan: Scan): Promise<Scan> {
    const records = scan.records.filter(([, , operation]) => operation !== 'FIRST');
    if (records.length === scan.records.length || (this.hasRedis && !this.cache.isInStep)) return scan;
    const keys = this.cache.inspector.keys();
    const first = await keys.next().catch(() => undefined);
    await keys.return(undefined);
    return first?.done ? { ...scan, records } : scan;
  }

  /** Resolves to the number of records whose invalidations Redis still lacks. */
  private async deliver(scan: Scan, isInStep: boolean): Promise<number> {
    const receipts = new Set(scan.records.flatMap(([, source, , list]) => (source === null ? list! : [])));
    const sentByOthers: Group[] = [];
    const batcher = new Batcher();
    let unsent = 0;
    const send = async (): Promise<void> => {
      const { invalidation, fingerprints, size } = batcher.take();
      if (!(await invalidation.send(this.cache))) unsent += size;
      else if (this.hasRedis) await this.feed.confirm(fingerprints);
    };
    if (scan.lost.length > 0) batcher.add(this.groupOfLost(scan.lost));
    for (const group of this.mapper.groupsOf(scan.records)) {
      const isSent = receipts.has(group.fingerprint);
      if (isSent) sentByOthers.push(group);
      else batcher.add(group);
      // Until this instance read of a schema change, it could store entries with the tags of the old schema.
      if (isSent && group.isOfSchema && this.isRunning) batcher.add({ ...group, own: new Invalidation() });
      if (batcher.size >= GROUP_SIZE) await send();
    }
    if (batcher.size > 0) await send();
    if (sentByOthers.length > 0) await this.hear(sentByOthers, isInStep);
    return unsent;
  }

  /** Waits for what others have sent to arrive on the bus, or else applies it here. */
  private async hear(groups: readonly Group[], isInStep: boolean): Promise<void> {
    if (!(isInStep && (await this.cache.hearAll()))) await invalidationOf(groups).applyHere(this.cache);
  }

  private groupOfLost(lost: readonly string[]): Group {
    return this.mapper.groupOf('lost', lost.map(unknownRows));
  }
}

function invalidationOf(groups: readonly Group[]): Invalidation {
  const batcher = new Batcher();
  for (const group of groups) batcher.add(group);
  return batcher.take().invalidation;
}

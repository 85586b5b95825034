import { randomInt } from 'node:crypto';
import type { Cache } from '../../../core/cache.js';
import { MOST_ROWS, ROWS_PER_RECORD } from '../schema/trigger-function.js';
import {
  NOTHING_SEEN,
  type ChangeLog,
  type ChangeRecord,
  type Header,
  type Position,
  type Scan,
} from './change-log.js';
import { Invalidation } from './invalidation.js';
import type { RowMapper } from './row-mapper.js';

/** Carries recorded changes to the cache. */
export class Relay {
  private position: Position = { snapshot: NOTHING_SEEN, at: 'infinity' };

  constructor(
    private readonly log: ChangeLog,
    private readonly mappers: ReadonlyMap<string, RowMapper>,
    private readonly cache: Cache,
  ) {}

  /** Resolves when every change that was committed before the call is invalidated on this instance. */
  async catchUp(): Promise<void> {
    try {
      const { snapshot, at } = (await this.throughRedis()) ?? (await this.withoutRedis());
      this.position = { snapshot, at };
    } catch (error) {
      // A server that has crashed or failed over may give out transaction ids that the snapshot takes for seen.
      this.position = { ...this.position, snapshot: NOTHING_SEEN };
      throw error;
    }
  }

  /** Sends what nobody has sent, and hears the rest on the bus. `undefined` if Redis could not do its part. */
  private async throughRedis(): Promise<Scan | undefined> {
    // While one shard is away, sending its records again and again would keep evicting from the others.
    if (!this.cache.isInStep) return undefined;
    const scan = await this.log.scan('unsent', this.position);
    if (!(await this.deliver(scan, false))) return undefined;
    return !(scan.hasNews || scan.hasGap) || (await this.cache.hearAll()) ? scan : undefined;
  }

  /** Reads every new record itself, since it hears nothing of what the others send. */
  private async withoutRedis(): Promise<Scan> {
    const scan = await this.log.scan('unseen', this.position);
    const isTooLarge = hasTooManyRows(scan);
    if (scan.hasGap || isTooLarge) await this.unknownRows(scan.hasGap ? undefined : scan).applyHere(this.cache);
    // Most of so many may have been sent. Sending them again would clear the cache of the others for nothing.
    if (isTooLarge) await this.deliver(await this.log.scan('unsent', this.position), false);
    else await this.deliver(scan, true);
    return scan;
  }

  /** Resolves to whether Redis now has all that the scan found. */
  private async deliver(scan: Scan, withSent: boolean): Promise<boolean> {
    if (hasTooManyRows(scan)) {
      const propagated = await this.unknownRows(scan).send(this.cache);
      if (propagated) await this.log.markAllSent(scan);
      return propagated;
    }
    let allSent = true;
    for (const batch of batchesOf(scan.headers)) {
      const records = await this.log.read(batch);
      const sent = records.filter(({ isSent }) => isSent);
      const unsent = records.filter(({ isSent }) => !isSent);
      if (withSent && records.length < batch.length) await this.unknownRows(scan).applyHere(this.cache);
      else if (withSent && sent.length > 0) await this.invalidationOf(sent).applyHere(this.cache);
      if (unsent.length === 0) continue;
      if (await this.invalidationOf(unsent).send(this.cache)) await this.log.markSent(batch);
      else allSent = false;
    }
    return allSent;
  }

  private invalidationOf(records: readonly ChangeRecord[]): Invalidation {
    const invalidation = new Invalidation();
    for (const record of records) this.mappers.get(record.source)!.map(record, invalidation);
    return invalidation;
  }

  /** For any change to the tables that a scan found. Without a scan, or with one that left some out, to any table. */
  private unknownRows(scan?: Scan): Invalidation {
    const isComplete = scan !== undefined && scan.headers.length <= MOST_ROWS;
    const sources = isComplete ? new Set(scan.headers.map(([, , , , source]) => source)) : this.mappers.keys();
    const invalidation = new Invalidation();
    for (const source of sources) this.mappers.get(source)!.mapUnknown(invalidation);
    return invalidation;
  }
}

function hasTooManyRows({ headers }: Scan): boolean {
  return headers.reduce((sum, [, , size]) => sum + size, 0) > MOST_ROWS;
}

/** In random order, so that instances share a large backlog: each skips the batches that another has sent. */
function batchesOf(headers: readonly Header[]): Header[][] {
  const batches: Header[][] = [];
  let batch: Header[] = [];
  let rows = Infinity;
  for (const header of headers) {
    const [, , size] = header;
    if ((rows += size) > ROWS_PER_RECORD) {
      batches.splice(randomInt(batches.length + 1), 0, (batch = []));
      rows = size;
    }
    batch.push(header);
  }
  return batches;
}

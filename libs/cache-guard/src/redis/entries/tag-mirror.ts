import type { NamespaceVersion } from '../../core/model/dependencies.js';
import { withFoldedTags } from '../../core/model/tags.js';
import type { Connection } from '../connection/connection.js';
import type { Keyspace } from '../keyspace.js';
import { FLOOR_MEMBER, OVERFLOWN_STAMPS, TAG_CHANGES } from '../namespace-scripts.js';
import { sendInChunks } from '../connection/chunks.js';
import { messageOf } from '../../support/errors.js';

/** The most tag records that an instance copies. */
const MOST_RECORDS = 50_000;
/** The most records that one update fetches, and the most while another is on its way with the same ones. */
const MOST_FETCHED = { alone: 5000, beside: 20 };

/** When a tag was last invalidated. Where the ledger's record may have gone, it is the latest that this can have been. */
export interface TagStamp {
  readonly stamp: number;
  readonly isRecorded: boolean;
}

type Changes = [epoch: string, from: string, upTo: string, records: string[]];

/**
 * A copy of the newest part of the tag ledger, so that a tagged entry can be checked with no second round trip.
 * Reads bring it up to date as they go. It belongs to one connection, since another primary may have another ledger.
 */
export class TagMirror {
  /** The stamp of each tag's last invalidation, oldest first. */
  private readonly stamps = new Map<string, number>();
  private epoch = '';
  /** It holds every record with a stamp above `from`, up to `upTo`. */
  private from = 0;
  private upTo = 0;
  private updates = 0;

  constructor(
    private readonly connection: Connection,
    private readonly keys: Keyspace,
  ) {}

  /** Fetches the records that it lacks. */
  async update(): Promise<void> {
    const isAlone = this.updates++ === 0;
    const args = [this.epoch, this.upTo, isAlone ? MOST_FETCHED.alone : MOST_FETCHED.beside];
    const updating = this.connection.run(TAG_CHANGES, { keys: [this.keys.head, this.keys.tags], args });
    const changes = (await updating.finally(() => this.updates--)) as Changes | null;
    if (changes && (isAlone || this.follows(changes))) this.apply(changes);
  }

  /** Whether it has every record up to this version. */
  reaches(version: NamespaceVersion): boolean {
    return version.epoch === this.epoch && version.stamp <= this.upTo;
  }

  /** Whether none of the tags was invalidated between `stamp` and `version`; `undefined` if it cannot tell. */
  areUntouched(tags: readonly string[], stamp: number, version: NamespaceVersion): boolean | undefined {
    if (tags.length === 0 || stamp >= version.stamp) return true;
    if (stamp < this.from || !this.reaches(version)) return undefined;
    return tags.every((tag) => (this.stamps.get(tag) ?? 0) <= stamp);
  }

  /** Asks when each tag may last have been invalidated. Stamps up to `oldest` need not be told apart. */
  async fetch(tags: readonly string[], oldest = 0): Promise<Map<string, TagStamp>> {
    const stamps = await sendInChunks(tags, (some) => this.fetchSome(some, oldest));
    return new Map(tags.map((tag, index) => [tag, stamps[index]!]));
  }

  private async fetchSome(tags: readonly string[], oldest: number): Promise<TagStamp[]> {
    const { connection, keys } = this;
    const members = tags.map((tag) => `#${tag}`);
    const reading = connection.read<(string | null)[]>('zmscore', [keys.tags, FLOOR_MEMBER, ...members]);
    const [floorScore, ...scores] = await reading.catch(unlessWrongType);
    // With no ledger, any tag may have been invalidated just now.
    const floor = floorScore ? -Number(floorScore) : Infinity;
    const call = { keys: [keys.overflow], args: [floor, ...members] };
    const bounds = floorScore && floor > oldest ? ((await connection.run(OVERFLOWN_STAMPS, call)) as string[]) : [];
    return tags.map((_, index) => {
      const [recorded, bound] = [Number(scores[index] ?? 0), Number(bounds[index] ?? floor)];
      return { stamp: Math.max(recorded, bound), isRecorded: recorded >= bound };
    });
  }

  /** Whether the changes begin where it ends. */
  private follows([epoch, from]: Changes): boolean {
    return epoch === this.epoch && Number(from) <= this.upTo;
  }

  private apply(changes: Changes): void {
    const [epoch, from, upTo, records] = changes;
    if (!this.follows(changes)) {
      this.stamps.clear();
      this.epoch = epoch;
      this.from = Number(from);
    } else if (Number(upTo) <= this.upTo) {
      return;
    }
    this.upTo = Number(upTo);
    for (let at = records.length - 2; at >= 0; at -= 2) {
      const tag = records[at]!.slice(1);
      // Releases up to 0.2.0 record a tag only as it was written.
      for (const spelling of withFoldedTags([tag])) {
        this.stamps.delete(spelling);
        this.stamps.set(spelling, Number(records[at + 1]));
      }
    }
    if (this.stamps.size > MOST_RECORDS) this.forgetOlderHalf();
  }

  private forgetOlderHalf(): void {
    for (const [tag, stamp] of this.stamps) {
      if (this.stamps.size <= MOST_RECORDS / 2) return;
      this.stamps.delete(tag);
      this.from = Math.max(this.from, stamp);
    }
  }
}

function unlessWrongType(error: unknown): (string | null)[] {
  if (messageOf(error).startsWith('WRONGTYPE')) return [];
  throw error;
}

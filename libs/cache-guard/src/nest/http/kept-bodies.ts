import type { Cache } from '../../core/cache.js';
import type { Attachment } from '../../core/tiers/local-tier.js';
import type { Snapshot } from '../../values/snapshot.js';
import type { Payload } from '../internals/platforms.js';
import type { HeaderValue } from './messages.js';

/** About what a body's record, its ETag and its places in the maps take. */
const RECORD_BYTES = 800;

/** The body that Express or Fastify serialised from one entry, kept for later hits. */
export interface SerializedBody {
  readonly payload: Payload;
  readonly wasText: boolean;
  readonly etag: string;
  readonly type: string | undefined;
  /** What the serialiser was given besides the value. */
  readonly status: number;
  readonly givenType: HeaderValue | undefined;
}

/** A body that leaves L1 with its entry. */
type KeptBody = SerializedBody & Attachment;

/** The bodies of one route, since two routes may serialise one entry by different schemas. L1 counts their bytes. */
export class KeptBodies {
  private readonly bySnapshot = new WeakMap<Snapshot, KeptBody>();

  constructor(private readonly memory: Cache['memory']) {}

  get(snapshot: Snapshot): KeptBody | undefined {
    return this.bySnapshot.get(snapshot);
  }

  /** Keeps the body if L1 has room for it. That of an entry which is not in L1 serves only the callers who share it now. */
  keep(snapshot: Snapshot, entryId: string | undefined, body: SerializedBody): void {
    const { memory, bySnapshot } = this;
    const kept = { ...body, bytes: bytesOf(body.payload), release: () => void bySnapshot.delete(snapshot) };
    const isHeld = entryId !== undefined && memory.peek(entryId)?.snapshot === snapshot;
    if (!isHeld || memory.attach(entryId, kept, bySnapshot.get(snapshot))) bySnapshot.set(snapshot, kept);
  }
}

/** A string may take two bytes for each character. */
function bytesOf(payload: Payload): number {
  return RECORD_BYTES + payload.length * (typeof payload === 'string' ? 2 : 1);
}

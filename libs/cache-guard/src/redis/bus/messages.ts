import type { CacheKey } from '../../core/model/cache-key.js';
import { CHANGE_KINDS, type Change } from '../../core/model/change.js';
import { TOKEN_LENGTH } from '../keyspace.js';

const TOKEN = `([\\w-]{${TOKEN_LENGTH}})`;
const CHANGES = new RegExp(`^1 changes ${TOKEN} (\\d{1,16}) ${TOKEN} `);
const BEAT = new RegExp(`^1 beat ${TOKEN} (\\d{1,16}) ${TOKEN}$`);
const LEASE_ENDED = /^1 ended (\d{1,5}) /;

/** A place in the namespace's history: the epoch, and the number of a `changes` message. */
export interface Position {
  readonly epoch: string;
  readonly sequence: number;
}

/** Changes as one instance put them on the bus. */
export interface Announcement {
  readonly sender: string;
  /** Its number among its sender's. The first release gives none. */
  readonly serial: number | undefined;
  /** The changes, and how many they are. */
  readonly json: string;
  readonly count: number;
}

/** What a sender says of its changes. `isPending`: their keys' shard has not got them. */
interface Remarks {
  readonly serial: number | undefined;
  readonly isPending: boolean;
}

/** Only the first change has the remarks. The first release reads past all that follows a name. */
type Encoded = [kind: Change['kind'], name: string, serial?: number, isPending?: 1, isFill?: 1][];

/** A message on the bus. */
type Message =
  | ({ readonly type: 'changes'; readonly changes: Change[] } & Announcement & Remarks & Position)
  | ({ readonly type: 'beat'; readonly token: string } & Position)
  | { readonly type: 'ended'; readonly key: string; readonly variant: string; readonly released: boolean };

/** The end of a `changes` message. The position and the sender stand before it. */
export function encodeChanges(changes: readonly Change[], remarks?: Remarks): string {
  const encoded: Encoded = changes.map(({ kind, name, isFill }) =>
    isFill ? [kind, name, undefined, undefined, 1] : [kind, name],
  );
  const [first] = encoded;
  if (first && remarks) first[2] = remarks.serial;
  if (first && remarks?.isPending) first[3] = 1;
  return JSON.stringify(encoded);
}

/** The changes of an announcement that has been read before. */
export function decodeChanges(json: string): Change[] {
  return parseChanges(json)!.changes;
}

/** The message that wakes a lease's waiters. A leading zero, which every release reads past, says `released`. */
export function encodeLeaseEnded({ key, variant }: CacheKey, released: boolean): string {
  return `1 ended ${released ? 0 : ''}${variant.length} ${variant}${key}`;
}

/** `undefined` for anything unreadable. If that was a real change, the next number shows that one is missing. */
export function decodeMessage(text: string): Message | undefined {
  const ended = LEASE_ENDED.exec(text);
  if (ended) {
    const keyAt = ended[0].length + Number(ended[1]);
    return {
      type: 'ended',
      variant: text.slice(ended[0].length, keyAt),
      key: text.slice(keyAt),
      released: /^0./.test(ended[1]!),
    };
  }
  const beat = BEAT.exec(text);
  if (beat) return { type: 'beat', epoch: beat[1]!, sequence: Number(beat[2]), token: beat[3]! };
  const head = CHANGES.exec(text);
  if (!head) return undefined;
  const json = text.slice(head[0].length);
  const parsed = parseChanges(json);
  const position = { epoch: head[1]!, sequence: Number(head[2]) };
  return parsed && { type: 'changes', ...position, sender: head[3]!, json, count: parsed.changes.length, ...parsed };
}

function parseChanges(json: string): ({ changes: Change[] } & Remarks) | undefined {
  try {
    const encoded = JSON.parse(json) as Encoded;
    const changes = encoded.map(([kind, name, , , isFill]): Change =>
      isFill === 1 ? { kind, name, isFill: true } : { kind, name },
    );
    if (!changes.every(({ kind, name }) => CHANGE_KINDS.includes(kind) && typeof name === 'string')) return undefined;
    const [, , serial, isPending] = encoded[0] ?? [];
    return { changes, serial: Number.isSafeInteger(serial) ? serial : undefined, isPending: isPending === 1 };
  } catch {
    return undefined;
  }
}

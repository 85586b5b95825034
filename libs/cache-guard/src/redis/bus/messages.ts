import type { CacheKey } from '../../core/model/cache-key.js';
import { CHANGE_KINDS, type Change } from '../../core/model/change.js';
import { TOKEN_LENGTH } from '../tokens.js';

const TOKEN = `([\\w-]{${TOKEN_LENGTH}})`;
const CHANGES = new RegExp(`^1 changes ${TOKEN} (\\d{1,16}) ${TOKEN} `);
const BEAT = new RegExp(`^1 beat ${TOKEN} (\\d{1,16})$`);
const LEASE_ENDED = /^1 ended (\d{1,5}) /;

/** A place in the namespace's history: the epoch, and the number of a `changes` message. */
export interface Position {
  readonly epoch: string;
  readonly sequence: number;
}

/** A message on the bus. */
type Message =
  | ({ readonly type: 'changes'; readonly sender: string; readonly changes: Change[] } & Position)
  | ({ readonly type: 'beat' } & Position)
  | { readonly type: 'ended'; readonly key: string; readonly variant: string; readonly released: boolean };

/** What follows the position in a `changes` message. The script that numbers the message writes the rest. */
export function encodeChanges(sender: string, changes: readonly Change[]): string {
  return `${sender} ${JSON.stringify(changes.map(({ kind, name }) => [kind, name]))}`;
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
  if (beat) return { type: 'beat', epoch: beat[1]!, sequence: Number(beat[2]) };
  const head = CHANGES.exec(text);
  const changes = head && parseChanges(text.slice(head[0].length));
  if (!changes) return undefined;
  return { type: 'changes', epoch: head[1]!, sequence: Number(head[2]), sender: head[3]!, changes };
}

function parseChanges(json: string): Change[] | undefined {
  try {
    const changes = (JSON.parse(json) as [Change['kind'], string][]).map(([kind, name]) => ({ kind, name }));
    return changes.every(({ kind, name }) => CHANGE_KINDS.includes(kind) && typeof name === 'string')
      ? changes
      : undefined;
  } catch {
    return undefined;
  }
}

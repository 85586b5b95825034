import type { NamespaceVersion } from '../core/model/dependencies.js';
import { TOKEN_LENGTH } from './keyspace.js';

const HEAD = new RegExp(`^1 ([\\w-]{${TOKEN_LENGTH}}) \\d{1,16} (\\d{1,16}) \\d{1,16}$`);

/**
 * Reads the namespace's head: "1", the epoch, the number of the last bus message, the stamp of the last tag
 * invalidation, and the longest life of a tagged entry. `undefined` if it is missing or unreadable.
 */
export function parseHead(raw: unknown): NamespaceVersion | undefined {
  const match = typeof raw === 'string' ? HEAD.exec(raw) : null;
  return match ? { epoch: match[1]!, stamp: Number(match[2]) } : undefined;
}

/** Whether a readable head says that a tagged entry has been stored. */
export function hasTaggedLife(head: string): boolean {
  return !head.endsWith(' 0');
}

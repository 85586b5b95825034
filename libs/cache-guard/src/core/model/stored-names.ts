import { checkedName } from './cache-key.js';

/**
 * What a key or tag that somebody has typed may be stored as. A long one is stored and listed as its hash, so text
 * that looks like a hash may be either a name from such a list or the app's own.
 */
export function storedNames(name: string, where: string): string[] {
  const stored = checkedName(name, where);
  const looksHashed = stored !== name && stored.length === name.length && name.isWellFormed();
  return looksHashed ? [name, stored] : [stored];
}

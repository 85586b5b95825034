import type { ClientFactory } from '../../redis/connection/connector.js';
import type { Router } from '../../redis/connection/router.js';
import { scan } from '../../redis/inspection.js';
import { ANY_HEAD_PATTERN, ownerOfHead } from '../../redis/keyspace.js';
import { EXIT, Failure } from '../failure.js';
import { json } from '../output/text.js';

/** Suggestions are not worth a long scan. */
const MOST_STEPS = 300;
const MOST_FOUND = 1000;
const MOST_SUGGESTED = 5;

/** The failure for a namespace that Redis lacks, with the ones that a short scan finds. */
export async function noSuchNamespace(
  router: Router,
  { keyPrefix, database }: ClientFactory,
  namespace: string,
): Promise<Failure> {
  const prefixed = keyPrefix === '' ? '' : ` under the key prefix ${json(keyPrefix)}`;
  const likeness = (name: string): number => sharedPairs(name, keyPrefix + namespace);
  const closest = (await namespacesIn(router)).sort((a, b) => likeness(b) - likeness(a)).slice(0, MOST_SUGGESTED);
  const found = closest.map((name) => json(name)).join(', ');
  const hint = found
    ? `It has ${found} (each with its key prefix, if any).`
    : 'Check --namespace, --key-prefix and the URL.';
  return new Failure(EXIT.noNamespace, `Database ${database} has no namespace ${json(namespace)}${prefixed}. ${hint}`);
}

/** Heads share a slot, unless a key prefix has a hash tag. */
async function namespacesIn({ head }: Router): Promise<string[]> {
  const found = new Set<string>();
  let steps = 0;
  try {
    for await (const heads of scan([head!], ANY_HEAD_PATTERN)) {
      for (const name of heads) found.add(ownerOfHead(name));
      if (++steps === MOST_STEPS || found.size >= MOST_FOUND) break;
    }
  } catch {
    // The namespace is missing all the same.
  }
  return [...found].sort();
}

/** How many of one name's pairs of neighbouring letters the other has too. */
function sharedPairs(one: string, other: string): number {
  return Array.from(one.slice(1), (_, at) => one.slice(at, at + 2)).filter((pair) => other.includes(pair)).length;
}

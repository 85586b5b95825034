import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';

/** For each mechanism, the text to cut from the compiled library to take it out. */
export const MUTATIONS = {
  /** Everyone who asks for a lease gets it. */
  lease: { file: 'redis/entries/lease-scripts.js', cut: /(?<=lease, token, )'NX', / },
  /** A load stores its result although its key was written meanwhile. */
  fence: { file: 'redis/entries/lease-scripts.js', cut: /if isFencedOut\(.* then stands = false end/ },
  /** An entry in L1 outlives the keys that it was built from. */
  dependents: { file: 'core/write/invalidator.js', cut: /local\.deleteDependents\(name\);/ },
  /** A response at the edge outlives its entry. */
  attachments: { file: 'core/tiers/local-tier.js', cut: /this\.attachments\.get\(id\)\?\.forEach\(.*\);/ },
  /** An entry in Redis outlives the keys that it was built from. */
  generations: { file: 'redis/entries/entry-validator.js', cut: / \|\| builtFrom\.some\(.*generations\[index\]\)/ },
  /** What a loader read from L1 is taken to be current. */
  proof: { file: 'core/load/nested-reads.js', cut: /if \(!isStillValid\(reply, entry\)\) \{[^}]*\}/ },
  /** L1 is trusted after messages were missed. */
  recheck: { file: 'core/write/invalidator.js', cut: /(?<=closeGap\(\) \{[^}]*)this\.dropAll\(\);/ },
  /** What Redis did not acknowledge is dropped. */
  outbox: { file: 'redis/bus/outbox.js', cut: /byShard\.get\(shard\)\.changes\.add\(\[change\]\);/ },
  /** A new primary is trusted to have all that the old one acknowledged. */
  replay: { file: 'redis/supervisor.js', cut: /await this\.replay\.prepare\(shard, connection\);/ },
};

/** A mechanism that can be taken out. */
export type Mechanism = keyof typeof MUTATIONS;

/** Gives `use` the worker program, on a temporary copy of the compiled library that may lack one mechanism. */
export async function withWorker<T>(without: Mechanism | undefined, use: (program: string) => Promise<T>): Promise<T> {
  // Inside the project, so that the copy finds its node_modules.
  const copy = await mkdtemp(resolve('build', 'chaos-'));
  try {
    for (const part of ['package.json', 'dist/esm', 'build/test/chaos', 'build/test/support']) {
      await cp(part, join(copy, part), { recursive: true });
    }
    if (without) await mutate(join(copy, 'dist/esm'), without);
    return await use(join(copy, 'build/test/chaos/worker.js'));
  } finally {
    await rm(copy, { recursive: true, force: true });
  }
}

async function mutate(library: string, mechanism: Mechanism): Promise<void> {
  const { file, cut } = MUTATIONS[mechanism];
  const code = await readFile(join(library, file), 'utf8');
  const places = code.split(cut).length - 1;
  if (places !== 1) throw new Error(`The ${mechanism} has moved: ${file} holds ${cut} ${places} times, not once.`);
  await writeFile(join(library, file), code.replace(cut, ''));
}

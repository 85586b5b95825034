import { withSubjects } from '../harness/subject-process.mjs';

/** Replays a trace through the public API, with no Redis. Resolves to our hit ratio and an LRU's, in percent. */
export function replay({ trace, maxEntries }) {
  return withSubjects({ work: 'replay', value: 'tiny', memory: true, maxEntries }, async (start) => {
    const percent = async (subject) => 100 * (await (await start(subject)).ask('replay', trace));
    const [ours, lru] = await Promise.all([percent('ours'), percent('layered-loader')]);
    return { ours, lru };
  });
}

// A process of the stampede, with the prototype in place of the library. It answers as test/processes/caller.ts does.
import { setTimeout as sleep } from 'node:timers/promises';
import { now, parent } from '../../build/test/support/peer.js';
import { createPrototype } from '../subjects/prototype.mjs';

let cache;

const observer = parent({
  async boot(address, { namespace }) {
    cache = await createPrototype({ address, namespace, memory: true });
  },

  async read(key, callers, loadMs) {
    async function load() {
      void observer.call('loadBegan', now());
      await sleep(loadMs);
      return { loadedBy: process.pid };
    }
    const answers = await Promise.all(Array.from({ length: callers }, () => cache.read(key, load)));
    return { endedAt: now(), answers: answers.length, loadedBy: [...new Set(answers.map((each) => each.loadedBy))] };
  },
});

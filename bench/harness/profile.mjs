import { mkdirSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { join } from 'node:path';

const FOLDER = '.cache/profiles';
const SHOWN = 25;
const inspector = new Session();

/** The commands with which a subject's process profiles itself. */
export const PROFILING = {
  async startProfile() {
    inspector.connect();
    await inspector.post('Profiler.enable');
    await inspector.post('Profiler.setSamplingInterval', { interval: 200 });
    await inspector.post('Profiler.start');
  },
  stopProfile: async () => (await inspector.post('Profiler.stop')).profile,
};

/** Saves a CPU profile for Chrome's DevTools, and prints the functions with the most time of their own. */
export function saveProfile(name, profile) {
  const path = join(FOLDER, `${name}.cpuprofile`);
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(path, JSON.stringify(profile));

  const samples = new Map();
  for (const { callFrame, hitCount } of profile.nodes) {
    const { functionName, url, lineNumber } = callFrame;
    if (functionName === '(idle)') continue;
    const place = `${functionName || '(anonymous)'} ${url && `${url.split('/').slice(-2).join('/')}:${lineNumber + 1}`}`;
    samples.set(place, (samples.get(place) ?? 0) + hitCount);
  }
  const total = [...samples.values()].reduce((sum, count) => sum + count);
  console.log(`Profile: ${path}`);
  for (const [place, count] of [...samples].sort((a, b) => b[1] - a[1]).slice(0, SHOWN)) {
    console.log(`${((100 * count) / total).toFixed(1).padStart(6)}%  ${place}`);
  }
}
